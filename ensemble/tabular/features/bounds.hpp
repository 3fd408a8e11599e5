// Columns whose range misleads: those with absurd cells, and those that are constant, if only up to rounding.
#pragma once

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// Sets FeatureColumn::ordinary for such columns, before their scaling is fitted. It warns of absurd cells, and refuses
/// a target that no loss could be computed for.
void bound_columns(Features& features, const Table& table, const Notify& notify);

/// Whether two numbers differ only as arithmetic in double leaves them.
bool differ_by_rounding(double a, double b);

}  // namespace manyfit
