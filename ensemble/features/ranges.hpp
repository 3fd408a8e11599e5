// How far a number may lie from those of training.
#pragma once

#include <algorithm>

#include "ensemble/features/features.hpp"

namespace manyfit {

struct Range {
  double low;
  double high;

  bool holds(double value) const { return value >= low && value <= high; }
};

/// The training range, and `times` its length more on either side.
inline Range widened(const FeatureColumn& column, double times) {
  const double reach = times * std::max(column.max - column.min, column.scaling.scale);
  return {column.min - reach, column.max + reach};
}

/// Values beyond it are counted for a warning.
inline Range usual_range(const FeatureColumn& column) { return widened(column, 10); }
/// Values beyond it could overflow a network's sums, and are pulled in.
inline Range allowed_range(const FeatureColumn& column) { return widened(column, 1e6); }

}  // namespace manyfit
