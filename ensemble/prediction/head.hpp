#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// A logit becomes logit / temperature + shift.
struct Tempering {
  float temperature = 1;
  std::span<const double> shifts{};  ///< none, or one for each of the network's outputs
};

/// Turns a network's outputs for a row into its forecast: numbers that can be averaged over members, in scaled units.
///
///     means       each target's value (the median under the quantile loss), or the probabilities of its classes
///     scatter     for each target: the entropy of its classes, or what the variance of its noise is proportional to
///     quantiles   for each target, rising
struct Head {
  static constexpr float kLeastScatter = 1e-12F;  ///< of quantiles

  explicit Head(const Features& features, std::span<const double> borrowed_thresholds = {});

  Objective objective;
  size_t targets;
  size_t classes;  ///< of each target; none in a regression
  size_t means;
  bool has_scatter;  ///< otherwise the noise is the same in all rows
  size_t levels;
  size_t width;  ///< of a forecast
  /// As in Model, or else one for each target of each row.
  std::span<const double> thresholds;

  /// The class that a row is given, from the probabilities of one target's classes.
  template <class T>
  size_t predicted_class(const T* probabilities, size_t row, size_t target) const {
    if (thresholds.empty()) return std::max_element(probabilities, probabilities + classes) - probabilities;
    return probabilities[1] >= thresholds[(row * targets + target) % thresholds.size()] ? 1 : 0;
  }

  size_t scatter_at(size_t target) const { return means + target; }
  size_t quantiles_at(size_t target) const { return width - (targets - target) * levels; }
  size_t median_level() const;
  /// Adds to the logits of a target's classes, through what is added to the network's outputs.
  template <class T>
  void shift_logits(size_t target, std::span<const double> by, std::span<T> outputs) const {
    if (objective.link() == Link::softmax) {
      for (size_t label = 0; label < classes; ++label) outputs[label] += static_cast<T>(by[label]);
    } else {
      outputs[target] += static_cast<T>(by[1] - by[0]);
    }
  }
  /// Whether there are quantiles on both sides of the median.
  bool brackets_median() const { return levels > 0 && median_level() > 0 && median_level() + 1 < levels; }

  /// A regression's mean and scatter, for `predict` in floats and for the exports in their own number type. `part(i)`
  /// is a target's output number i or, under the quantile loss, its quantile number i. An offset is part of the first.
  template <class T>
  std::pair<T, T> mean_and_scatter(const auto& part) const {
    if (objective.link() == Link::variance)
      return {part(0), losses::Softplus<T>(part(1)).value + T(losses::Gaussian::kLeastVariance)};
    if (objective.link() == Link::quantiles) {
      const T distance = part(levels - 1) - part(0);
      return {part(median_level()), distance * distance + T(kLeastScatter)};
    }
    if (objective.link() != Link::log) return {part(0), T(1)};
    const T log_mean = losses::Deviance::in_range(part(0));
    return {exp(log_mean), exp(T(variance_power(objective)) * log_mean)};
  }

  void forecast(const float* outputs, float offset, const Tempering& tempering, float* row) const;
  /// For each class of each target. Where one output decides between two classes, the first has 0.
  void logits(const float* outputs, const Tempering& tempering, float* row) const;

 private:
  void forecast_classes(const float* outputs, const Tempering& tempering, float* row) const;
};

}  // namespace manyfit
