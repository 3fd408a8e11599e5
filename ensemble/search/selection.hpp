#pragma once

#include <functional>
#include <span>

#include "ensemble/search/trials.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit {

/// As the option `keep` says. For `greedy`, `mix` chooses among the trials that have a score.
void select_members(Trials& trials, std::span<const size_t> order, const Selection& mix);

/// Members on different folds cannot be compared, so a candidate is one seed of one trial on all of them.
void select_greedily(Trials& trials, std::span<const size_t> order);

/// Lower is better, and the second number breaks ties.
using Badness = std::pair<double, double>;

/// How often each candidate is picked by greedy selection with replacement (Caruana et al. 2004): each round adds the
/// one that makes the mean of the picks least bad, and the best round wins. A candidate is its forecasts of some rows.
std::vector<int> greedy_picks(std::span<const std::vector<float>> candidates,
                              const std::function<Badness(std::span<const double>)>& badness_of,
                              const CancelCheck& check_cancel = {});

}  // namespace manyfit
