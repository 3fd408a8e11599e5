// Greedy selection that flatters no score. Each half of the validation rows chooses a mix of trials by itself, and is
// scored by the mix that the other half chose. The model predicts with the mean of the two.
#pragma once

#include <array>
#include <span>

#include "ensemble/search/trials.hpp"

namespace manyfit {

/// For each half, how many of the first trials it may choose among.
using Choosable = std::array<size_t, kHalves>;

/// All trials for a half whose mix of `first` has a good part of the trial `probe`, and for another only `first`.
Choosable where_useful(Trials& trials, std::span<const size_t> first, size_t probe);

/// Gives out the shares. The order of the trials has no say, since all rows made it.
void select_by_halves(Trials& trials, std::span<const size_t> scored, Choosable choosable);

/// Prunes the trials that neither half has a use for, so that a long search keeps few weights.
void drop_hopeless(Trials& trials);

}  // namespace manyfit
