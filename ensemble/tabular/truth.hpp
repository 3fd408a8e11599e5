#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// Long work calls this between its blocks, and is abandoned if it throws. It may be empty.
using CancelCheck = std::function<void()>;

/// The targets of some rows, [rows, targets], and how much each counts in a score. A missing one counts for nothing.
struct Truth {
  Truth() = default;
  /// Class weights are left out: they steer training, and are no part of a score.
  Truth(const Features& features, const Dataset& data, Rows chosen, CancelCheck between_blocks = {})
      : check_cancel(std::move(between_blocks)) {
    append(features, data, chosen);
  }

  void append(const Features& features, const Dataset& data, Rows more) {
    targets = features.targets.size();
    rows += more.count;
    for (size_t target = log_scales.size(); features.log_target() && target < targets; ++target)
      log_scales.push_back(features.target(target).scaling.scale);
    const bool weighted = static_cast<size_t>(data.y_columns) >= 2 * targets + (features.objective.offset ? 1 : 0);
    for (uint32_t i = 0; i < more.count; ++i) {
      const float* y = data.y + size_t{more[i]} * data.y_columns;
      for (size_t target = 0; target < targets; ++target) {
        values.push_back(y[target]);
        weights.push_back(
            weighted ? static_cast<float>(y[targets + target] / features.target(target).class_weight(y[target])) : 1);
      }
    }
  }

  /// Calls `use(row, value, weight)` where the target counts.
  template <class Use>
  void for_each(size_t target, Use use) const {
    constexpr size_t kRowsInBlock = 1024;
    for (size_t row = 0, i = target; row < rows; ++row, i += targets) {
      if (check_cancel && row % kRowsInBlock == 0) check_cancel();
      if (weights[i] > 0) use(row, double{values[i]}, double{weights[i]});
    }
  }

  /// An encoded value or forecast, in the units of FeatureColumn::linear_scaling. Errors are measured in those.
  double linear(size_t target, double encoded) const {
    return log_scales.empty() ? encoded : std::expm1(log_scales[target] * encoded) / log_scales[target];
  }

  size_t rows = 0;
  size_t targets = 0;
  std::vector<float> values;
  std::vector<float> weights;
  std::vector<double> log_scales;  ///< for each target, if the values are scaled logarithms
  CancelCheck check_cancel;        ///< with one, only the thread that made it may call for_each
};

}  // namespace manyfit
