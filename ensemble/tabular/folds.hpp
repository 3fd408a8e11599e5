// Ways to divide rows between training and validation. Each depends on the seed alone, never on the members.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ensemble/training/data/split.hpp"

namespace manyfit {

/// Moves a fraction of `rows` to the result, both keeping their order. `chance` tells apart two choices with one seed.
/// At least one row goes and one stays, or `option` is named in a refusal.
RowList hold_out(RowList& rows, double fraction, const RowKeys& keys, RandomBlock chance, std::string_view option);

/// Each row validates once. In time order the rows are cut in `folds` + 1 stretches instead, and each but the first
/// validates what was trained on those before it.
std::vector<Split> k_folds(const RowList& rows, uint32_t folds, const RowKeys& keys, RandomBlock chance);
/// A split for each fold that occurs. `fold_of` has an entry for every row of the dataset.
std::vector<Split> given_folds(const RowList& rows, const RowList& fold_of);

}  // namespace manyfit
