#include "ensemble/prediction/head.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace manyfit {
namespace {

/// Returns the entropy.
float softmax(std::span<float> values) {
  float largest = values.front();
  for (const float value : values) largest = std::max(largest, value);  // unlike max_element, it has no branch to miss
  float sum = 0;
  float expected = 0;
  for (float& value : values) {
    const float shifted = value - largest;
    sum += value = std::exp(shifted);
    expected += value > 0 ? value * shifted : 0;
  }
  for (float& value : values) value /= sum;
  return std::log(sum) - expected / sum;
}

}  // namespace

Head::Head(const Features& features, std::span<const double> borrowed_thresholds)
    : objective(features.objective),
      targets(features.targets.size()),
      classes(features.classes().size()),
      means(targets * std::max<size_t>(classes, 1)),
      has_scatter(classes > 0 || objective.parts() > 1 || has_log_link(objective.loss)),
      levels(objective.quantiles),
      width(means + (has_scatter ? targets : 0) + targets * levels),
      thresholds(borrowed_thresholds) {}

size_t Head::median_level() const { return std::ranges::find(objective.levels, 0.5F) - objective.levels; }

void Head::forecast(const float* outputs, float offset, const Tempering& tempering, float* row) const {
  if (classes > 0) return forecast_classes(outputs, tempering, row);
  for (size_t target = 0; target < targets; ++target) {
    // Sorting mends quantiles that cross, and never makes them worse (Chernozhukov et al. 2010).
    const std::span sorted(row + quantiles_at(target), levels);
    for (size_t level = 0; level < levels; ++level) sorted[level] = outputs[level * targets + target];
    if (levels > 1 && std::ranges::none_of(sorted, [](float value) { return std::isnan(value); }))
      std::ranges::sort(sorted);
    const auto [mean, scatter] = mean_and_scatter<float>([&](size_t i) {
      return levels > 0 ? sorted[i] : objective.offset ? outputs[target] + offset : outputs[i * targets + target];
    });
    row[target] = mean;
    if (has_scatter) row[scatter_at(target)] = scatter;
  }
}

void Head::logits(const float* outputs, const Tempering& tempering, float* row) const {
  const auto logit = [&](size_t output) {
    const float tempered = outputs[output] / tempering.temperature;
    return tempering.shifts.empty() ? tempered : tempered + static_cast<float>(tempering.shifts[output]);
  };
  for (size_t target = 0; target < targets; ++target) {
    const std::span own(row + target * classes, classes);
    if (objective.link() == Link::softmax) {
      for (size_t label = 0; label < classes; ++label) own[label] = logit(label);
    } else {
      own[0] = 0;
      own[1] = logit(target);
    }
  }
}

void Head::forecast_classes(const float* outputs, const Tempering& tempering, float* row) const {
  logits(outputs, tempering, row);
  for (size_t target = 0; target < targets; ++target)
    row[scatter_at(target)] = softmax({row + target * classes, classes});
}

}  // namespace manyfit
