#include "ensemble/prediction/metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ensemble/own/own_loss.hpp"
#include "ensemble/prediction/probability_scores.hpp"
#include "ensemble/prediction/thresholds.hpp"
#include "lib/math/loss.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

constexpr double kLeastProbability = 1e-15;  // keeps one certain mistake from making log_loss infinite

/// The pinball loss or the deviance of one target; 0 under other losses.
template <class T>
double own_loss(const Head& head, const T* forecast, const Truth& truth, size_t target, double value) {
  const Objective& objective = head.objective;
  if (objective.link() == Link::quantiles) {
    std::array<double, Objective::kMaxQuantiles> quantiles{};
    for (size_t i = 0; i < head.levels; ++i)
      quantiles[i] = truth.linear(target, forecast[head.quantiles_at(target) + i]);
    return losses::Quantile{objective.levels, objective.quantiles}(Strided<double>{quantiles.data()}, value, 0.0);
  }
  if (!has_log_link(objective.loss)) return 0;
  double log_mean = std::log(static_cast<double>(forecast[target]));
  return losses::Deviance{variance_power(objective)}(Strided<double>{&log_mean}, value, 0.0);
}

/// The squared error, per unit of scatter, beyond which a row is an outlier: some six deviations of Gaussian noise.
double outlier_fence(const Forecasts& forecasts, const Truth& truth, size_t target) {
  constexpr double kTimesUpperQuartile = 5;
  std::vector<std::pair<double, double>> errors;
  truth.for_each(target, [&](size_t row, double value, double weight) {
    const double error = square(value - forecasts.mean(row, target)) / forecasts.scatter(row, target);
    if (!std::isnan(error)) errors.emplace_back(error, weight);
  });
  return square(kTimesUpperQuartile) * weighted_quantile(std::move(errors), 0.75);
}

Metrics summed_scores(const Features& features, const Forecasts& forecasts, const Truth& truth, bool with_r2) {
  ErrorSums errors;
  forecasts.with_values([&](auto values) { errors.add(forecasts.head(), values, truth); });
  return errors.metrics(features, with_r2 ? target_variances(truth) : std::vector<double>(truth.targets));
}

Metrics probability_scores(const Features& features, const Forecasts& forecasts, const Truth& truth, bool ranks) {
  std::vector<Metrics> each(truth.targets);
  for (size_t target = 0; target < each.size(); ++target) {
    if (features.task == Task::regression) {
      each[target] = gaussian_scores(forecasts, truth, target, features.target(target));
      continue;
    }
    if (ranks) each[target] = ranking_scores(forecasts, truth, target);
    each[target].ece = class_calibration_error(forecasts, truth, target);
  }
  return mean_of(each);
}

/// For classes it gets the logits that give the forecast's probabilities.
double own_loss_of(const Features& features, const Head& head, std::span<const double> values, const Truth& truth) {
  const auto logarithm = [](double probability) { return std::log(std::max(probability, 1e-30)); };
  std::vector<double> outputs;
  std::vector<double> y;
  for (size_t row = 0; row < truth.rows; ++row) {
    const std::span means = values.subspan(row * head.width, head.means);
    for (size_t i = 0; i < features.outputs(); ++i) {
      outputs.push_back(head.classes == 0 ? means[i]
                        : head.objective.link() == Link::softmax
                            ? logarithm(means[i])
                            : logarithm(means[2 * i + 1]) - logarithm(means[2 * i]));
    }
    std::copy_n(&truth.values[row * head.targets], head.targets, std::back_inserter(y));
    if (head.objective.weighted) std::copy_n(&truth.weights[row * head.targets], head.targets, std::back_inserter(y));
  }
  return features.own_loss.graph->of(outputs, y);
}

}  // namespace

template <class T>
void ErrorSums::add(const Head& head, std::span<const T> forecasts, const Truth& truth, size_t first_row) {
  targets_.resize(head.targets);
  tallies_.resize(head.targets * head.classes);
  for (size_t target = 0; target < head.targets; ++target) {
    Sums sums = targets_[target];
    size_t cell = first_row * head.targets + target;
    for (const T* row = forecasts.data(); row != forecasts.data() + forecasts.size();
         row += head.width, cell += head.targets) {
      const double value = truth.linear(target, truth.values[cell]);
      const double weight = truth.weights[cell];
      if (weight == 0) continue;
      sums.weight += weight;
      if (head.classes > 0) {
        const T* own = row + target * head.classes;
        const auto label = static_cast<size_t>(value);
        const size_t guess = head.predicted_class(own, cell / head.targets, target);
        tally(std::span(tallies_).subspan(target * head.classes), label, guess, weight);
        sums.own -= weight * std::log(std::max<double>(own[label], kLeastProbability));
      } else {
        const double predicted = truth.linear(target, row[target]);
        sums.squared += weight * square(predicted - value);
        sums.absolute += weight * std::abs(predicted - value);
        sums.predicted += weight * predicted;
        sums.actual += weight * value;
        if (head.width > head.targets) sums.own += weight * own_loss(head, row, truth, target, value);
      }
    }
    targets_[target] = sums;
  }
}

template void ErrorSums::add(const Head&, std::span<const float>, const Truth&, size_t);
template void ErrorSums::add(const Head&, std::span<const double>, const Truth&, size_t);

Metrics ErrorSums::metrics(const Features& features, std::span<const double> variances) const {
  const Objective& objective = features.objective;
  std::vector<Metrics> each;
  for (size_t target = 0; target < targets_.size(); ++target) {
    const auto [weight, squared, absolute, own, predicted, actual] = targets_[target];
    if (weight == 0) continue;
    if (features.task == Task::classification) {
      const size_t classes = tallies_.size() / targets_.size();
      each.emplace_back(label_scores(std::span(tallies_).subspan(target * classes, classes))).log_loss = own / weight;
      continue;
    }
    const double unit = features.target(target).linear_scaling().scale;
    Metrics& metrics =
        each.emplace_back(Metrics{.rmse = unit * std::sqrt(squared / weight), .mae = unit * absolute / weight});
    if (variances[target] > 0) metrics.r2 = 1 - squared / weight / variances[target];
    metrics.balance = balance_of(features.target(target), predicted / weight, actual / weight);
    if (objective.link() == Link::quantiles) metrics.pinball = unit * own / weight;
    if (has_log_link(objective.loss)) metrics.deviance = std::pow(unit, 2 - variance_power(objective)) * own / weight;
  }
  return mean_of(each);
}

Metrics label_scores(std::span<const ClassTally> tallies) {
  double correct = 0;
  double all = 0;
  Mean f1;
  Mean recall;
  for (const ClassTally& own : tallies) {
    const bool counts = tallies.size() > 2 || &own == &tallies.back();
    if (counts && own.actual + own.predicted > 0) f1.add(2 * own.correct / (own.actual + own.predicted));
    if (own.actual > 0) recall.add(own.correct / own.actual);
    correct += own.correct;
    all += own.actual;
  }
  return {.accuracy = correct / all, .f1 = f1.value(), .balanced_accuracy = recall.value()};
}

std::optional<double> balance_of(const FeatureColumn& target, double predicted, double actual) {
  constexpr double kMostRefunds = 0.5;
  constexpr double kRounding = 1e-6;
  const Scaling scaling = target.linear_scaling();
  const double total = scaling.invert(actual);
  const bool is_amount = -target.min <= kMostRefunds * target.max && total > kRounding * std::abs(scaling.shift);
  return is_amount ? std::optional(scaling.invert(predicted) / total) : std::nullopt;
}

std::vector<double> target_variances(const Truth& truth) {
  std::vector<double> variances;
  for (size_t target = 0; target < truth.targets; ++target) {
    Mean mean;
    Mean variance;
    truth.for_each(target,
                   [&](size_t /*row*/, double value, double weight) { mean.add(truth.linear(target, value), weight); });
    truth.for_each(target, [&, centre = mean.value().value_or(0)](size_t /*row*/, double value, double weight) {
      variance.add(square(truth.linear(target, value) - centre), weight);
    });
    variances.push_back(variance.value().value_or(0));
  }
  return variances;
}

std::vector<double> fit_noise(const Forecasts& forecasts, const Truth& truth) {
  constexpr double kLeastNoise = 1e-6;  // a spread of zero would make the likelihood infinite
  const Head& head = forecasts.head();
  std::vector<double> noise(head.classes > 0 ? 0 : head.targets, 1);
  for (size_t target = 0; head.objective.link() != Link::variance && target < noise.size(); ++target) {
    double errors = 0;
    double scatter = 0;
    const double fence = is_robust(head.objective.loss) ? outlier_fence(forecasts, truth, target) : INFINITY;
    truth.for_each(target, [&](size_t row, double value, double weight) {
      const double error = square(value - forecasts.mean(row, target));
      if (error > fence * forecasts.scatter(row, target)) return;
      errors += weight * error;
      scatter += weight * forecasts.scatter(row, target);
    });
    if (scatter > 0) noise[target] = std::fmax(std::sqrt(errors / scatter), kLeastNoise);
  }
  return noise;
}

Metrics score(const Features& features, const Forecasts& forecasts, const Truth& truth) {
  // No figure is in both, so their mean is their union.
  return mean_of(std::array{summed_scores(features, forecasts, truth, true),
                            probability_scores(features, forecasts, truth, true)});
}

double score_by(const MetricField& metric, const Features& features, std::span<const double> values,
                const Truth& truth) {
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return NAN;
  const Head head(features);
  if (&metric == &kOwnLoss) return own_loss_of(features, head, values, truth);
  const auto field = metric.value;
  if (metric.judges_labels()) {
    const std::vector<double> thresholds = features.threshold.chooses()
                                               ? best_thresholds(features.threshold.metric, {head, values}, truth)
                                               : given_thresholds(features);
    return (summed_scores(features, {Head(features, thresholds), values}, truth, false).*field).value_or(NAN);
  }
  if (field != &Metrics::nll && field != &Metrics::crps && field != &Metrics::ece && !metric.ranks_rows()) {
    return (summed_scores(features, {head, values}, truth, field == &Metrics::r2).*field).value_or(NAN);
  }
  const std::vector<double> noise = fit_noise({head, values}, truth);
  return (probability_scores(features, {head, values, noise}, truth, metric.ranks_rows()).*field).value_or(NAN);
}

double loss_of_forecast(const Head& head, const double* forecast, size_t target, double value) {
  if (head.classes > 0)
    return -std::log(std::max(forecast[target * head.classes + static_cast<size_t>(value)], kLeastProbability));
  double mean = forecast[target];
  switch (head.objective.loss) {
    case Loss::mse: return square(mean - value);
    case Loss::mae: return std::abs(mean - value);
    case Loss::huber: return losses::Huber{head.objective.huber_delta}(Strided<double>{&mean}, value, 0.0);
    case Loss::gaussian: {
      const double variance = forecast[head.scatter_at(target)];
      return (std::log(variance) + square(mean - value) / variance) / 2;
    }
    default: return own_loss(head, forecast, Truth(), target, value);
  }
}

double weighted_quantile(std::vector<std::pair<double, double>> values, double level) {
  double below = 0;
  for (const auto& [value, weight] : values) below += level * weight;
  std::ranges::sort(values);
  for (const auto& [value, weight] : values) {
    below -= weight;
    if (below <= 0) return value;
  }
  return values.empty() ? 0 : values.back().first;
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
  const auto quantile = [&](double fraction) {
    const double place = fraction * (count - 1);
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
