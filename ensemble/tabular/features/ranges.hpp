// How far a number may lie from those of training.
#pragma once

#include <algorithm>
#include <cfloat>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

inline Range widened(Range range, double reach) { return {range.low - reach, range.high + reach}; }

inline double span_of(const FeatureColumn& column) {
  return std::max({column.max - column.min, column.scaling.scale, column.channel_span});
}

/// Values beyond it are pulled in: they could overflow a network's sums, or are as absurd as some of training's. From a
/// constant column nothing was learned, so it stays constant.
inline Range allowed_range(const FeatureColumn& column) {
  return column.ordinary ? widened(*column.ordinary, column.ordinary->high - column.ordinary->low)
                         : widened({column.min, column.max}, 1e6 * span_of(column));
}

inline float narrowed(double value) { return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX)); }

inline float encoded_number(double value, Range allowed, Scaling scaling, const Warp& warp = {}) {
  const double held = std::clamp(value, allowed.low, allowed.high);
  return narrowed(scaling.apply(warp.empty() ? held : warp.apply(held)));
}

/// Values beyond it are counted for a warning.
inline Range usual_range(const FeatureColumn& column) {
  const bool has_absurd_cells = column.ordinary && column.ordinary->low < column.ordinary->high;
  return has_absurd_cells ? allowed_range(column) : widened({column.min, column.max}, 10 * span_of(column));
}

}  // namespace manyfit
