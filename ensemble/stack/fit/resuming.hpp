// Going on with a call of `fit` that was cut short, from its checkpoint or from the stack itself.
#pragma once

#include "ensemble/stack/fit/fit_plan.hpp"
#include "ensemble/training/loop/monitor.hpp"

namespace manyfit {

/// Returns whether there is such a call, whose members and progress the stack then has. It refuses another call's.
bool take_up_earlier_call(StackState& state, const FitCall& call, Monitor& monitor);
/// Refuses progress that the plan cannot have led to, since it may come from a file.
void check_progress(const StackState& state, const FitPlan& plan);
/// If the call has one. All ranks have all members. A file that cannot be written costs a warning, not the training.
void write_checkpoint(StackState& state, const FitCall& call, Monitor& monitor);

}  // namespace manyfit
