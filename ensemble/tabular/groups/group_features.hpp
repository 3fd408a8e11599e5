// Groups have the same inputs and classes, so that their members fit in the same stacks. All figures are their own.
#pragma once

#include <string>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// Makes a column that `features` ignores the one of `per`, and each of its values a group.
void divide_into_groups(Features& features, const Table& table, const std::string& column);

/// What every group's features start from: those of the whole table, with the column of `per` ignored.
Features shared_by_groups(Features whole);

/// In place of Features::choose, for a group's rows, which all have targets. Refuses rows that cannot be learned from.
Features features_of_group(Features shared, const Table& rows, const FeatureOptions& options);

}  // namespace manyfit
