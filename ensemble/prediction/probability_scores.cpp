#include "ensemble/prediction/probability_scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ensemble/prediction/mean.hpp"

namespace manyfit {
namespace {

/// The chance that a row of the class scores above a row of another, ties counting half.
std::optional<double> area_for_class(const Forecasts& forecasts, const Truth& truth, size_t target, size_t of) {
  std::vector<std::pair<double, double>> own;  // probability and weight
  truth.for_each(target, [&](size_t row, double label, double weight) {
    if (static_cast<size_t>(label) == of)
      own.emplace_back(std::fmax(forecasts.probabilities(row, target)[of], 0), weight);
  });
  if (own.empty()) return std::nullopt;
  std::ranges::sort(own);
  std::vector<double> scores;
  std::vector<double> weight_before{0};
  for (const auto& [score, weight] : own) {
    scores.push_back(score);
    weight_before.push_back(weight_before.back() + weight);
  }
  Mean wins;
  truth.for_each(target, [&](size_t row, double label, double weight) {
    if (static_cast<size_t>(label) == of) return;
    const auto [first_tie, above] =
        std::equal_range(scores.begin(), scores.end(), forecasts.probabilities(row, target)[of]);
    const double beaten = (weight_before[first_tie - scores.begin()] + weight_before[above - scores.begin()]) / 2;
    wins.add(1 - beaten / weight_before.back(), weight);
  });
  return wins.value();
}

template <size_t Bins>
size_t bin_of(double share) {
  return static_cast<size_t>(std::fmin(share * Bins, Bins - 1));
}

}  // namespace

std::optional<double> area_under_curve(const Forecasts& forecasts, const Truth& truth, size_t target) {
  const size_t classes = forecasts.head().classes;
  Mean area;
  for (size_t of = classes == 2 ? 1 : 0; of < classes; ++of) area.add(area_for_class(forecasts, truth, target, of));
  return area.value();
}

std::optional<double> class_calibration_error(const Forecasts& forecasts, const Truth& truth, size_t target) {
  constexpr size_t kBins = 15;
  std::array<double, kBins> gaps{};
  double total = 0;
  truth.for_each(target, [&](size_t row, double label, double weight) {
    const size_t guess = forecasts.likeliest(row, target);
    const double confidence = forecasts.probabilities(row, target)[guess];
    gaps[bin_of<kBins>(confidence)] += weight * (confidence - (guess == static_cast<size_t>(label) ? 1 : 0));
    total += weight;
  });
  double sum = 0;
  for (const double gap : gaps) sum += std::abs(gap);
  return total > 0 ? std::optional(sum / total) : std::nullopt;
}

Metrics gaussian_scores(const Forecasts& forecasts, const Truth& truth, size_t target, double unit) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::pi;
  using std::numbers::sqrt2;
  constexpr size_t kBins = 20;
  Mean nll;
  Mean crps;
  std::array<double, kBins> bins{};
  double total = 0;
  truth.for_each(target, [&](size_t row, double value, double weight) {
    const double spread = forecasts.std(row, target);
    const double z = std::abs(value - forecasts.mean(row, target)) / spread;
    const double level = std::erf(z / sqrt2);  // of the central interval that just reaches the value
    nll.add((std::log(2 * pi) + z * z) / 2 + std::log(unit * spread), weight);
    crps.add(unit * spread * (z * level + inv_sqrtpi * (sqrt2 * std::exp(-z * z / 2) - 1)),
             weight);  // Gneiting et al. 2005
    bins[bin_of<kBins>(level)] += weight;
    total += weight;
  });
  Mean gap;
  double covered = 0;
  for (size_t bin = 1; total > 0 && bin < kBins; ++bin) {
    covered += bins[bin - 1] / total;
    gap.add(std::abs(covered - static_cast<double>(bin) / kBins));
  }
  return {.nll = nll.value(), .crps = crps.value(), .ece = gap.value()};
}

}  // namespace manyfit
