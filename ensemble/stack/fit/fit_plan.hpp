#pragma once

#include "ensemble/stack/fit/fit_call.hpp"

namespace manyfit {

/// What one member does in a call of `fit`.
struct MemberPlan {
  int64_t steps;
  int64_t between_points;

  /// Of its history, once so many steps are done. The last step always makes one.
  int64_t points_after(int64_t done) const;
};

/// All that stays the same throughout a call of `fit`.
struct FitPlan {
  const FitData& data;
  const FitData* valid;  ///< null without validation
  std::vector<MemberPlan> members;
  int patience = 0;
  ParameterGroups groups{};

  /// The names of the history's series: the loss and each record, and then the same in validation.
  std::vector<std::string> series{};
  size_t records = 0;
  size_t points = 0;
};

/// It gives the members their rows and schedules, which count from the first steps in the stack's progress.
FitPlan plan_fit(StackState& state, const FitCall& call);
/// Leaves the members without anything that a plan has lent them.
void leave_plan(Members& members);

}  // namespace manyfit
