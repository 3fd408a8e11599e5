// A table seen through a model's features.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ensemble/features/features.hpp"
#include "lib/io/table/moments.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// The code of a category that is not among the known ones.
constexpr double kUnknownCategory = -1;

/// The cells of each of `features.columns`, with the types of training; empty for those that `what` does not need.
/// Categories become positions in `FeatureColumn::categories`. Refuses a class that training never saw.
std::vector<Cells> match_cells(const Features& features, const TableData& table, Encode what);

/// The rows in which every target is present or, where weights can mask a missing one, any.
RowMask rows_with_targets(const Features& features, std::span<const Cells> cells);

}  // namespace manyfit
