#include "ensemble/prediction/thresholds.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace manyfit {
namespace {

/// One target's rows, by falling probability of the second class.
class Cases {
 public:
  static constexpr size_t kParts = 10;

  Cases(const Forecasts& forecasts, const Truth& truth, size_t target) {
    std::array<size_t, 2> counts{};
    truth.for_each(target, [&](size_t row, double value, double weight) {
      const auto label = static_cast<size_t>(value);
      cases_.push_back({std::fmax(forecasts.probability(row, target, 1), 0), weight, row, label, counts[label]++});
    });
    // Each class is cut into stretches, since rows that belong together mostly stand together.
    for (Case& own : cases_) own.part = own.part * kParts / counts[own.label];
    std::ranges::stable_sort(cases_, std::greater(), &Case::probability);
  }

  /// It lies midway between two rows, so tied rows stay together. Of equally good ones, it is the middle one.
  std::optional<double> best(ThresholdMetric metric, size_t without_part = kParts) const {
    constexpr double kRounding = 1e-12;
    Weights all{};
    for (const Case& own : cases_) all[own.label] += own.part == without_part ? 0 : own.weight;
    if (all[0] == 0 || all[1] == 0) return std::nullopt;

    Weights above{};
    double lowest = 0;  // of the rows above
    double best_score = -1;
    std::vector<double> equally_good;
    const auto try_cut_above = [&](double probability) {
      const double score = score_of(metric, above, all);
      if (score > best_score + kRounding) equally_good.clear();
      if (score >= best_score - kRounding) equally_good.push_back(std::midpoint(lowest, probability));
      best_score = std::max(best_score, score);
    };
    for (const Case& own : cases_) {
      if (own.part == without_part) continue;
      if (own.probability < lowest) try_cut_above(own.probability);
      above[own.label] += own.weight;
      lowest = own.probability;
    }
    try_cut_above(0);
    return equally_good[(equally_good.size() - 1) / 2];
  }

  /// Calls `use(row, part)` for each.
  void for_each(const auto& use) const {
    for (const Case& own : cases_) use(own.row, own.part);
  }

 private:
  using Weights = std::array<double, 2>;  ///< by class

  struct Case {
    double probability;
    double weight;
    size_t row;
    size_t label;
    size_t part;
  };

  static double score_of(ThresholdMetric metric, const Weights& above, const Weights& all) {
    if (metric == ThresholdMetric::f1) return 2 * above[1] / (above[0] + above[1] + all[1]);
    return (above[1] / all[1] + 1 - above[0] / all[0]) / 2;
  }

  std::vector<Case> cases_;
};

}  // namespace

std::vector<double> given_thresholds(const Features& features) {
  const std::optional<double> probability = features.threshold.probability;
  return probability ? std::vector(features.targets.size(), *probability) : std::vector<double>();
}

std::vector<double> best_thresholds(ThresholdMetric metric, const Forecasts& forecasts, const Truth& truth) {
  std::vector<double> thresholds;
  for (size_t target = 0; target < truth.targets; ++target) {
    const std::optional<double> best = Cases(forecasts, truth, target).best(metric);
    if (!best) return {};
    thresholds.push_back(*best);
  }
  return thresholds;
}

std::vector<double> cross_fitted_thresholds(ThresholdMetric metric, const Forecasts& forecasts, const Truth& truth) {
  constexpr double kUninformed = 0.5;
  std::vector<double> thresholds(truth.rows * truth.targets, kUninformed);
  for (size_t target = 0; target < truth.targets; ++target) {
    const Cases cases(forecasts, truth, target);
    std::array<double, Cases::kParts> by_part{};
    for (size_t part = 0; part < by_part.size(); ++part) by_part[part] = cases.best(metric, part).value_or(kUninformed);
    cases.for_each([&](size_t row, size_t part) { thresholds[row * truth.targets + target] = by_part[part]; });
  }
  return thresholds;
}

}  // namespace manyfit
