// From the options and a table's columns to the rows of each member. Rows count only those that have their targets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <manyfit/options.hpp>

#include "ensemble/options/operations.hpp"
#include "ensemble/tabular/features/features.hpp"
#include "ensemble/tabular/folds.hpp"

namespace manyfit {

struct Resampling {
  std::vector<Split> splits;  ///< member `id` has the one at id mod their count
  RowList test;
  RowList calibration;
  std::optional<Split> refit{};  ///< all rows that any split has, to train on
};

/// What to tell someone who needs validation rows and has none.
std::string_view how_to_validate(const Options& options);

/// Columns that say how to divide the rows, and so are no features.
std::vector<std::string> dividing_columns(const Options& options);

/// Refuses options that contradict each other. Without --init it also fits the scaling of `features`, and
/// each split's own.
Resampling resample(const Table& table, const Options& options, Features& features, Rules rules, const Notify& notify);

}  // namespace manyfit
