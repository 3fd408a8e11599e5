#include "ensemble/prediction/intervals.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ensemble/prediction/mean.hpp"
#include "ensemble/prediction/metrics.hpp"
#include "lib/core/fail.hpp"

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
  return 1 - forecasts.probabilities(row, target)[label];
}

double error_score(double error, Intervals::Bounds reach) {
  return error < 0 ? -error / reach.lower : error / reach.upper;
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

Conformal calibrate(const Forecasts& honest, const Forecasts& whole, const Truth& truth, bool exact) {
  Conformal conformal{exact};
  for (size_t target = 0; target < truth.targets; ++target) {
    std::vector<double> scores;
    truth.for_each(target, [&](size_t row, double value, double /*weight*/) {
      const double score = honest.head().classes > 0
                               ? class_score(honest, row, target, static_cast<size_t>(value))
                               : error_score(value - honest.mean(row, target), reach_of(whole, row, target));
      scores.push_back(std::fmin(score, std::numeric_limits<float>::max()));
    });
    conformal.scores.push_back(thinned(std::move(scores)));
  }
  return conformal;
}

bool Intervals::possible(const Conformal& conformal, double level) {
  return !conformal.scores.empty() && std::ranges::all_of(conformal.scores, [&](const std::vector<double>& scores) {
    return rank_for(scores.size(), level) <= scores.size();
  });
}

Intervals::Intervals(const Conformal& conformal, double level) {
  if (!(level > 0 && level <= 0.999))
    refuse("--interval must be above 0 and at most 0.999, such as 0.9, not {}.", level);
  if (conformal.scores.empty()) {
    refuse(
        "--interval needs rows that were held out, and this model was trained on all. Train it with --folds 8, or with "
        "--calibration 0.2 for an exact guarantee.");
  }
  if (!possible(conformal, level)) {
    refuse("--interval {} needs {} held-out rows, and this model had {}. Choose a lower level, or hold out more rows.",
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
        return size.add((upper - lower) * features.target(target).scaling.scale);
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
