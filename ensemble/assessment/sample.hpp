#pragma once

#include <vector>

#include "ensemble/tabular/features/features.hpp"
#include "ensemble/training/data/split.hpp"

namespace manyfit {

/// Rows that stand for more rows.
struct RowSample {
  RowList rows;                 ///< rising
  std::vector<double> weights;  ///< in proportion to how many each stands for, and 1 on average
};

/// About `count` of the `rows`, or all of them. A rare class gets more than its part, and so do the amounts above zero
/// under a log link, since a fair draw could miss the few rows that carry the loss.
RowSample stratified_sample(const Features& features, const Dataset& data, const RowList& rows, size_t count,
                            Random random);

}  // namespace manyfit
