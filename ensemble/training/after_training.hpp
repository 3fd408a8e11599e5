// The steps between trained members and their file. Any may be cut short or fail, and none may cost the members.
#pragma once

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Runs a step that follows training. If it fails, the members must survive: this returns false, and the failure is
/// told and kept in the model, with `loss`, which says what the model lacks.
bool attempt(Roster& roster, const std::function<void()>& step, std::string_view loss);

/// Balances and assesses the members, as far as an interruption, the time limit and memory allow.
void conclude(Roster& roster);

/// Writes the file of --oof.
void deliver_out_of_fold(Roster& roster);

}  // namespace manyfit
