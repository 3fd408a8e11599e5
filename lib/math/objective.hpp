#pragma once

#include "lib/core/portable.hpp"
#include "lib/math/choices.hpp"

namespace manyfit {

/// A loss, its constants, and what it finds in a row of the dataset's y: the targets, then a weight for each of them if
/// `weighted`, then an offset if there is one. A weight of zero masks a target.
struct Objective {
  static constexpr int kMaxQuantiles = 21;

  Loss loss = Loss::mse;
  bool weighted = false;
  bool offset = false;  ///< added to the outputs of a loss with a log link
  float label_smoothing = 0;
  float huber_delta = 1;
  float tweedie_power = 1.5;
  int quantiles = 0;
  float levels[kMaxQuantiles]{};  ///< of the quantiles, rising

  /// How many outputs each target has, unless it has classes. A network's outputs are [parts, targets].
  MANYFIT_INLINE int parts() const { return loss == Loss::gaussian ? 2 : loss == Loss::quantile ? quantiles : 1; }
  MANYFIT_INLINE int targets(int outputs) const { return loss == Loss::cross_entropy ? 1 : outputs / parts(); }
  MANYFIT_INLINE int columns_of_y(int targets) const { return targets * (weighted ? 2 : 1) + (offset ? 1 : 0); }

  /// What a row counts for in a mean over rows.
  MANYFIT_INLINE double weight_of(const float* y, int targets) const {
    if (!weighted) return 1;
    double sum = 0;
    for (int target = 0; target < targets; ++target) sum += y[targets + target];
    return sum / targets;
  }

  bool operator==(const Objective&) const = default;
};

}  // namespace manyfit
