#include "ensemble/assessment/baseline.hpp"

#include <cmath>

#include "ensemble/prediction/metrics.hpp"

namespace manyfit {
namespace {

constexpr size_t kEnoughRows = 1 << 16;

double exposure_of(const TrainingData& data, uint32_t row) {
  return data.objective.offset ? std::exp(double{data.arrays.y[(size_t{row} + 1) * data.arrays.y_columns - 1]}) : 1;
}

/// Each class starts with half an average row, so that one which the sample lacks is not impossible.
void guess_classes(const Truth& known, size_t target, std::span<double> probabilities) {
  double total = 0;
  double rows = 0;
  known.for_each(target, [&](size_t /*row*/, double label, double weight) {
    probabilities[static_cast<size_t>(label)] += weight;
    total += weight;
    ++rows;
  });
  const double prior = rows > 0 ? total / rows / 2 : 1;
  for (double& own : probabilities) own = (own + prior) / (total + prior * static_cast<double>(probabilities.size()));
}

double quantile_of(const Truth& known, size_t target, double level) {
  std::vector<std::pair<double, double>> values;
  known.for_each(target, [&](size_t /*row*/, double value, double weight) { values.emplace_back(value, weight); });
  return weighted_quantile(std::move(values), level);
}

/// One forecast for all rows.
std::vector<double> constant_forecast(const Features& features, const TrainingData& data, const Head& head) {
  const RowList rows = thinned(data.splits.back().train, kEnoughRows);
  const Truth known(features, data.arrays, view_of(rows));
  const Objective& objective = head.objective;
  std::vector<double> forecast(head.width);
  for (size_t target = 0; target < head.targets; ++target) {
    if (head.classes > 0) {
      guess_classes(known, target, std::span(forecast).subspan(target * head.classes, head.classes));
    } else if (traits_of(objective.loss).aim == Aim::median) {
      forecast[target] = quantile_of(known, target, 0.5);
      for (size_t level = 0; level < head.levels; ++level)
        forecast[head.quantiles_at(target) + level] = quantile_of(known, target, objective.levels[level]);
    } else {
      double sum = 0;
      double exposure = 0;
      known.for_each(target, [&](size_t row, double value, double weight) {
        sum += weight * value;
        exposure += weight * exposure_of(data, rows[row]);
      });
      forecast[target] = sum * reciprocal_or_zero(exposure);
    }
  }
  return forecast;
}

}  // namespace

Metrics score_baseline(const Features& features, const TrainingData& data, const RowList& rows, const Truth& truth) {
  const Head head(features);
  const std::vector<double> constant = constant_forecast(features, data, head);
  std::vector<double> forecast = constant;
  ErrorSums errors;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t target = 0; head.objective.offset && target < head.targets; ++target)
      forecast[target] = constant[target] * exposure_of(data, rows[i]);
    errors.add(head, std::span<const double>(forecast), truth, i);
  }
  return errors.metrics(features, target_variances(truth));
}

}  // namespace manyfit
