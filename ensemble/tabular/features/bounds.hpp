// Columns whose range misleads: those with absurd cells, and those that are constant, if only up to rounding.
#pragma once

#include <set>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/table/cells.hpp"

namespace manyfit {

/// Sets FeatureColumn::ordinary for such columns, before their scaling is fitted. It warns of absurd cells, and refuses
/// a target that no loss could be computed for.
void bound_columns(Features& features, const Table& table, const Notify& notify);

/// The distinct values, or some more than `most` of them.
std::set<double> distinct_values(const Cells& cells, size_t most);

/// Whether two numbers differ only as arithmetic in double leaves them.
bool differ_by_rounding(double a, double b);

}  // namespace manyfit
