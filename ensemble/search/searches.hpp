// Each search decides which trials train for how long. All depend on the seed alone, unless a time limit cuts them
// short.
#pragma once

#include <vector>

#include "ensemble/search/trials.hpp"

namespace manyfit {

/// Every trial to its end: grid and random search.
void run_all(Trials& trials, std::vector<size_t> all);

/// Successive halving (Jamieson and Talwalkar 2016). A trial that lasts ends as it would have without the others.
void run_halving(Trials& trials, std::vector<size_t> alive);

/// Population-based training (Jaderberg et al. 2017): after each stage the worst quarter become mutated copies of the
/// best.
void run_pbt(Trials& trials, const std::vector<size_t>& population);

}  // namespace manyfit
