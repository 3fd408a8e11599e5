// Each split has scaling fitted on its own training rows, as a change to that of the data which all share.
#pragma once

#include <set>
#include <span>

#include "ensemble/tabular/features/features.hpp"
#include "ensemble/tabular/folds.hpp"

namespace manyfit {

struct ScalingPlan {
  Rules rules = Rules::current;
  std::set<Channels> channels{Channels::last};  ///< of the members' networks
};

/// Fits each split's own scaling, and gives `features` the one in which all can share the data. For each column that is
/// the narrowest of theirs: one stretched by an outlier would, in float32, blur the values for the splits that never
/// see it.
void fit_scalings(const Table& table, Features& features, const ScalingPlan& plan, std::span<Split> splits);

/// For one more split, which has no say in the shared scaling.
void fit_own_scaling(const Table& table, const Features& features, const ScalingPlan& plan, Split& split);

}  // namespace manyfit
