#include "ensemble/prediction/intervals.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "ensemble/prediction/metrics.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "lib/core/fail.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

/// What an error below or above the mean is measured in. Quantiles can tell the two sides apart.
Intervals::Bounds reach_of(const Forecasts& forecasts, size_t row, size_t target) {
  const double spread = forecasts.std(row, target);
  if (!forecasts.head().brackets_median()) return {spread, spread};
  const std::span quantiles = forecasts.quantiles(row, target);
  const double median = forecasts.mean(row, target);
  const double least = spread * Intervals::kLeastReach;
  return {std::max(median - quantiles.front(), least), std::max(quantiles.back() - median, least)};
}

double class_score(const Forecasts& forecasts, size_t row, size_t target, size_t label) {
  return 1 - forecasts.probability(row, target, label);
}

// With tied targets, many rows lie exactly on the threshold, and rounding must not put them outside: not that of
// another engine, of an export in float32, nor of a printed number. So a held-out row counts as a little worse than it
// was.
constexpr double kSlack = 1e-4;

double score_of_class(const Forecasts& forecasts, size_t row, size_t target, size_t label) {
  return std::lerp(class_score(forecasts, row, target, label), 1, kSlack);
}

double score_of_value(double value, double mean, Intervals::Bounds reach, Scaling scaling) {
  const double printed = suits_float(scaling) ? 2 * FLT_EPSILON * std::abs(scaling.shift) / scaling.scale : 0;
  const double error = std::abs(value - mean) + kSlack / 10 * std::abs(mean) + printed;
  return kSlack + (1 + kSlack) * error / (value < mean ? reach.lower : reach.upper);
}

/// Among `count` scores and a new one, the place from 1 that the new one stays within with a chance of `level`.
size_t rank_for(size_t count, double level) {
  return std::max<size_t>(1, static_cast<size_t>(std::ceil(static_cast<double>(count + 1) * level - 1e-9)));
}

/// Rounded up, so that a level's threshold is never lower than it would be with all scores.
std::vector<double> thinned(std::vector<double> scores) {
  constexpr size_t kMost = Conformal::kMostScores;
  std::ranges::sort(scores);
  if (scores.size() <= kMost) return scores;
  std::vector<double> some(kMost);
  for (size_t i = 0; i < kMost; ++i)
    some[i] = scores[rank_for(scores.size(), static_cast<double>(i + 1) / (kMost + 1)) - 1];
  return some;
}

}  // namespace

std::vector<std::vector<double>> conformal_scores(const Features& features, const Forecasts& erring,
                                                  const Forecasts& spreading, const Truth& truth) {
  std::vector<std::vector<double>> all;
  for (size_t target = 0; target < truth.targets; ++target) {
    std::vector<double> scores;
    truth.for_each(target, [&](size_t row, double value, double /*weight*/) {
      const double score = erring.head().classes > 0
                               ? score_of_class(erring, row, target, static_cast<size_t>(value))
                               : score_of_value(value, erring.mean(row, target), reach_of(spreading, row, target),
                                                features.target(target).linear_scaling());
      scores.push_back(std::fmin(score, FLT_MAX));
    });
    all.push_back(thinned(std::move(scores)));
  }
  return all;
}

bool Intervals::possible(const Conformal& conformal, double level) {
  return !conformal.scores.empty() && std::ranges::all_of(conformal.scores, [&](const std::vector<double>& scores) {
    return rank_for(scores.size(), level) <= scores.size();
  });
}

Intervals::Intervals(const Conformal& conformal, double level) {
  if (!(level > 0 && level <= 0.999))
    refuse("⟦interval⟧ must be above 0 and at most 0.999, such as 0.9, not {}.", level);
  if (conformal.scores.empty()) {
    refuse(
        "⟦interval⟧ needs rows that were held out, and this model was trained on all, or merged without its table. "
        "Train it with ⟦folds=8⟧, or with ⟦calibration=0.2⟧ for an exact guarantee.");
  }
  if (!possible(conformal, level)) {
    refuse("⟦interval={}⟧ needs {} held-out rows, and this model had {}. Choose a lower level, or hold out more rows.",
           level, std::ceil(level / (1 - level) - 1e-9),
           std::ranges::min(conformal.scores, {}, std::ranges::size).size());
  }
  for (const std::vector<double>& scores : conformal.scores)
    thresholds_.push_back(scores[rank_for(scores.size(), level) - 1]);
}

Intervals::Bounds Intervals::bounds(const Forecasts& forecasts, size_t row, size_t target) const {
  const double mean = forecasts.mean(row, target);
  const Bounds reach = reach_of(forecasts, row, target);
  const double lower = mean - thresholds_[target] * reach.lower;
  return {has_log_link(forecasts.head().objective.loss) ? std::max(lower, 0.0) : lower,
          mean + thresholds_[target] * reach.upper};
}

bool Intervals::has_class(const Forecasts& forecasts, size_t row, size_t target, size_t label) const {
  return class_score(forecasts, row, target, label) <= thresholds_[target] || label == forecasts.likeliest(row, target);
}

Metrics Intervals::score(const Features& features, const Forecasts& forecasts, const Truth& truth) const {
  const size_t classes = forecasts.head().classes;
  std::vector<Metrics> each(truth.targets);
  for (size_t target = 0; target < each.size(); ++target) {
    Mean covered;
    Mean size;
    truth.for_each(target, [&](size_t row, double value, double /*weight*/) {
      if (classes == 0) {
        const auto [lower, upper] = bounds(forecasts, row, target);
        covered.add(value >= lower && value <= upper ? 1 : 0);
        return size.add((truth.linear(target, upper) - truth.linear(target, lower)) *
                        features.target(target).linear_scaling().scale);
      }
      double count = 0;
      for (size_t label = 0; label < classes; ++label) count += has_class(forecasts, row, target, label) ? 1 : 0;
      covered.add(has_class(forecasts, row, target, static_cast<size_t>(value)) ? 1 : 0);
      size.add(count);
    });
    each[target].coverage = covered.value();
    (classes == 0 ? each[target].interval_width : each[target].set_size) = size.value();
  }
  return mean_of(each);
}

}  // namespace manyfit
