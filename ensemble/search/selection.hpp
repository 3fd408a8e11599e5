#pragma once

#include <span>

#include "ensemble/search/trials.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit {

/// Gives out the members' shares. `order` is the trials, the best first.
void select_members(Trials& trials, std::span<const size_t> order);

/// How often each candidate is picked by greedy selection with replacement (Caruana et al. 2004): each round adds the
/// one that makes the mean of the picks score best, and the best round wins. A candidate is its forecasts of `truth`.
std::vector<int> greedy_picks(std::span<const std::vector<float>> candidates, const Truth& truth,
                              const Features& features, const MetricField& metric,
                              const CancelCheck& check_cancel = {});

}  // namespace manyfit
