#pragma once

#include <cstddef>

#include "ensemble/features/features.hpp"

namespace manyfit {

/// Turns a network's outputs for a row into its forecast: numbers that can be averaged over members, in scaled units.
///
///     means       each target's value (the median under the quantile loss), or the probabilities of its classes
///     scatter     for each target: the entropy of its classes, or what the variance of its noise is proportional to
///     quantiles   for each target, rising
struct Head {
  static constexpr float kLeastScatter = 1e-12F;  ///< of quantiles

  explicit Head(const Features& features);

  Objective objective;
  size_t targets;
  size_t classes;  ///< of each target; none in a regression
  size_t means;
  bool has_scatter;  ///< otherwise the noise is the same in all rows
  size_t levels;
  size_t width;  ///< of a forecast

  size_t scatter_at(size_t target) const { return means + target; }
  size_t quantiles_at(size_t target) const { return width - (targets - target) * levels; }
  size_t median_level() const;
  /// Whether there are quantiles on both sides of the median.
  bool brackets_median() const { return levels > 0 && median_level() > 0 && median_level() + 1 < levels; }

  void forecast(const float* outputs, float offset, float temperature, float* row) const;

 private:
  void forecast_classes(const float* outputs, float temperature, float* row) const;
  void forecast_quantiles(const float* outputs, size_t target, float* row) const;
};

}  // namespace manyfit
