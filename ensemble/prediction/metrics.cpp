#include "ensemble/prediction/metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace manyfit {
namespace {

constexpr double kLeastProbability = 1e-15;  // keeps one certain mistake from making log_loss infinite

double square(double x) { return x * x; }

/// The chance that a row of the class scores above a row of another, ties counting half.
std::optional<double> area_for_class(std::span<const double> probabilities, std::span<const float> labels, size_t of) {
  const size_t classes = probabilities.size() / labels.size();
  std::vector<double> own;
  std::vector<double> others;
  for (size_t row = 0; row < labels.size(); ++row) {
    (static_cast<size_t>(labels[row]) == of ? own : others).push_back(probabilities[row * classes + of]);
  }
  if (own.empty() || others.empty()) return std::nullopt;
  std::ranges::sort(own);
  double wins = 0;
  for (const double score : others) {
    const auto [first_tie, above] = std::equal_range(own.begin(), own.end(), score);
    wins += static_cast<double>(own.end() - above) + static_cast<double>(above - first_tie) / 2;
  }
  return wins / static_cast<double>(own.size()) / static_cast<double>(others.size());
}

class Mean {
 public:
  void add(std::optional<double> value) {
    sum_ += value.value_or(0);
    count_ += value ? 1 : 0;
  }
  std::optional<double> value() const { return count_ > 0 ? std::optional(sum_ / count_) : std::nullopt; }

 private:
  double sum_ = 0;
  double count_ = 0;
};

}  // namespace

template <class T>
void ErrorSums::add(const Features& features, std::span<const T> predicted, const float* truth) {
  const size_t outputs = features.outputs();
  const size_t rows = predicted.size() / outputs;
  rows_ += rows;
  if (features.task == Task::classification) {
    for (size_t row = 0; row < rows; ++row) {
      const std::span probabilities = predicted.subspan(row * outputs, outputs);
      const auto label = static_cast<ptrdiff_t>(truth[row]);
      correct_ += std::ranges::max_element(probabilities) - probabilities.begin() == label ? 1 : 0;
      log_loss_ -= std::log(std::max<double>(probabilities[label], kLeastProbability));
    }
    return;
  }
  targets_.resize(outputs);
  for (size_t target = 0; target < outputs; ++target) {
    Errors errors = targets_[target];
    for (size_t i = target; i < predicted.size(); i += outputs) {
      const double error = static_cast<double>(predicted[i]) - truth[i];
      errors = {errors.squared + square(error), errors.absolute + std::abs(error)};
    }
    targets_[target] = errors;
  }
}

template void ErrorSums::add(const Features&, std::span<const float>, const float*);
template void ErrorSums::add(const Features&, std::span<const double>, const float*);

Metrics ErrorSums::metrics(const Features& features, std::span<const double> variances) const {
  const auto rows = static_cast<double>(rows_);
  if (features.task == Task::classification) {
    return {.accuracy = static_cast<double>(correct_) / rows, .log_loss = log_loss_ / rows};
  }
  std::vector<Metrics> each(targets_.size());
  for (size_t target = 0; target < targets_.size(); ++target) {
    const double unit = features.target(target).scaling.scale;
    each[target].rmse = unit * std::sqrt(mean_squared_error(target));
    each[target].mae = unit * targets_[target].absolute / rows;
    if (variances[target] > 0) each[target].r2 = 1 - mean_squared_error(target) / variances[target];
  }
  return mean_of(each);
}

std::vector<double> target_variances(const Features& features, std::span<const float> truth) {
  const size_t targets = features.targets.size();
  const double rows = static_cast<double>(truth.size()) / static_cast<double>(targets);
  std::vector<double> variances(targets);
  for (size_t target = 0; target < targets; ++target) {
    double sum = 0;
    for (size_t i = target; i < truth.size(); i += targets) sum += truth[i];
    for (size_t i = target; i < truth.size(); i += targets) variances[target] += square(truth[i] - sum / rows) / rows;
  }
  return variances;
}

double negative_log_likelihood(const Features& features, const Mixture& mixture, std::span<const double> noise,
                               std::span<const float> truth) {
  double sum = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    const size_t target = i % noise.size();
    const double variance = mixture.variance(i) + square(noise[target]);
    sum += (std::log(2 * std::numbers::pi * variance) + square(truth[i] - mixture.mean()[i]) / variance) / 2 +
           std::log(features.target(target).scaling.scale);
  }
  return sum / static_cast<double>(truth.size());
}

std::optional<double> area_under_curve(std::span<const double> probabilities, std::span<const float> labels) {
  const size_t classes = probabilities.size() / labels.size();
  Mean area;
  for (size_t of = classes == 2 ? 1 : 0; of < classes; ++of) area.add(area_for_class(probabilities, labels, of));
  return area.value();
}

double expected_calibration_error(std::span<const double> probabilities, std::span<const float> labels) {
  const size_t classes = probabilities.size() / labels.size();
  std::array<double, 15> gaps{};
  for (size_t row = 0; row < labels.size(); ++row) {
    const std::span own = probabilities.subspan(row * classes, classes);
    const auto likeliest = std::ranges::max_element(own);
    const bool right = likeliest - own.begin() == static_cast<ptrdiff_t>(labels[row]);
    const auto bin = static_cast<size_t>(std::fmin(*likeliest * gaps.size(), gaps.size() - 1));
    gaps[bin] += *likeliest - (right ? 1 : 0);
  }
  double sum = 0;
  for (const double gap : gaps) sum += std::abs(gap);
  return sum / static_cast<double>(labels.size());
}

double score_by(const MetricField& metric, const Features& features, std::span<const double> predicted,
                std::span<const float> truth) {
  if (!std::ranges::all_of(predicted, [](double value) { return std::isfinite(value); })) return NAN;
  if (metric.value == &Metrics::auc) return area_under_curve(predicted, truth).value_or(NAN);
  if (metric.value == &Metrics::ece) return expected_calibration_error(predicted, truth);
  ErrorSums errors;
  errors.add(features, predicted, truth.data());
  if (metric.value == &Metrics::nll) {
    Mean nll;
    for (size_t target = 0; target < features.outputs(); ++target) {
      const double variance = errors.mean_squared_error(target) * square(features.target(target).scaling.scale);
      nll.add((std::log(2 * std::numbers::pi * variance) + 1) / 2);
    }
    return nll.value().value_or(NAN);
  }
  const std::vector<double> variances =
      metric.value == &Metrics::r2 ? target_variances(features, truth) : std::vector<double>(features.targets.size());
  return (errors.metrics(features, variances).*metric.value).value_or(NAN);
}

Distribution distribution_of(std::vector<double> values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double variance = 0;
  for (const double value : values) mean += value;
  mean /= count;
  for (const double value : values) variance += square(value - mean) / std::max(count - 1, 1.0);
  if (std::isnan(mean)) return {mean, mean, mean, mean, mean, mean, mean};
  std::ranges::sort(values);
  const auto quantile = [&](double share) {
    const double place = share * (count - 1);
    return std::lerp(values[static_cast<size_t>(place)], values[static_cast<size_t>(std::ceil(place))],
                     place - std::floor(place));
  };
  return {mean, std::sqrt(variance), values.front(), quantile(0.25), quantile(0.5), quantile(0.75), values.back()};
}

Metrics mean_of(std::span<const Metrics> all) {
  Metrics means;
  for (const MetricField& field : kMetricFields) {
    Mean mean;
    for (const Metrics& metrics : all) mean.add(metrics.*field.value);
    means.*field.value = mean.value();
  }
  return means;
}

}  // namespace manyfit
