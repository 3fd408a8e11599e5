#include "ensemble/prediction/probability_scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

/// The probabilities that the rows of one class gave to that class, and how they rank against other rows'.
class Ranking {
 public:
  void add_own(double probability, double weight) { own_.emplace_back(std::fmax(probability, 0), weight); }

  /// From here on each entry holds the weight before it, and a last one the whole.
  void close() {
    std::ranges::sort(own_);
    double before = 0;
    for (auto& [probability, weight] : own_) before += std::exchange(weight, before);
    others_.resize(own_.size());
    own_.emplace_back(INFINITY, before);
  }

  void add_other(double probability, double weight) {
    if (own_.size() == 1) return;
    if (probability < own_.front().first) return wins_.add(1, weight);
    const auto tied = std::ranges::lower_bound(own_.begin(), own_.end() - 1, probability, {}, &Entry::first);
    const auto above = std::ranges::upper_bound(tied, own_.end() - 1, probability, {}, &Entry::first);
    wins_.add(1 - (tied->second + above->second) / 2 / own_.back().second, weight);
    others_[above - own_.begin() - 1] += weight;
  }

  /// The chance that a row of the class scores above a row of another, ties counting half.
  std::optional<double> area() const { return wins_.value(); }

  /// The mean, over the rows of the class, of the precision among all rows that score at least as high.
  std::optional<double> average_precision() const {
    Mean precision;
    double others = 0;
    size_t end = others_.size();  // of the run of equal probabilities
    for (size_t i = end; i-- > 0;) {
      others += others_[i];
      if (i > 0 && own_[i - 1].first == own_[i].first) continue;
      const double found = own_.back().second - own_[i].second;
      if (found > 0) precision.add(found / (found + others), own_[end].second - own_[i].second);
      end = i;
    }
    return precision.value();
  }

 private:
  using Entry = std::pair<double, double>;
  std::vector<Entry> own_;
  std::vector<double> others_;  ///< the weight of the other rows from each entry's probability up to the next one's
  Mean wins_;
};

template <size_t Bins>
size_t bin_of(double fraction) {
  return static_cast<size_t>(std::fmin(fraction * Bins, Bins - 1));
}

double normal_cdf(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

/// Baran and Lerch 2015. `spread` is the standard deviation of the logarithm.
double lognormal_crps(double value, double median, double spread) {
  const double z = std::log(value / median) / spread;
  const double mean = median * std::exp(spread * spread / 2);
  return value * (2 * normal_cdf(z) - 1) -
         2 * mean * (normal_cdf(z - spread) - normal_cdf(-spread / std::numbers::sqrt2));
}

}  // namespace

size_t probability_bin(double probability) {
  constexpr int kEqualBins = 15;
  constexpr int kHalvings = (kProbabilityBins - kEqualBins) / 2;
  const double from_end = std::fmin(probability, 1 - probability) * kEqualBins;
  if (!(from_end < 1)) return kHalvings + bin_of<kEqualBins>(probability);
  const size_t inward = from_end * (1 << kHalvings) < 1 ? 0 : kHalvings + 1 + std::ilogb(from_end);
  return probability < 0.5 ? inward : kProbabilityBins - 1 - inward;
}

Metrics ranking_scores(const Forecasts& forecasts, const Truth& truth, size_t target) {
  const size_t classes = forecasts.head().classes;
  const size_t first = classes == 2 ? 1 : 0;
  std::vector<Ranking> rankings(classes);
  truth.for_each(target, [&](size_t row, double value, double weight) {
    const auto label = static_cast<size_t>(value);
    if (label >= first) rankings[label].add_own(forecasts.probability(row, target, label), weight);
  });
  for (Ranking& ranking : rankings) ranking.close();
  truth.for_each(target, [&](size_t row, double label, double weight) {
    for (size_t other = first; other < classes; ++other) {
      if (other != static_cast<size_t>(label))
        rankings[other].add_other(forecasts.probability(row, target, other), weight);
    }
  });
  Mean area;
  Mean precision;
  for (const Ranking& ranking : rankings) {
    area.add(ranking.area());
    precision.add(ranking.average_precision());
  }
  return {.auc = area.value(), .average_precision = precision.value()};
}

std::optional<double> class_calibration_error(const Forecasts& forecasts, const Truth& truth, size_t target) {
  const size_t classes = forecasts.head().classes;
  std::vector<std::array<double, kProbabilityBins>> gaps(classes + 1);  // of each class, then of the likeliest
  double total = 0;
  truth.for_each(target, [&](size_t row, double label, double weight) {
    for (size_t claim = 0; claim <= classes; ++claim) {
      const size_t claimed = claim < classes ? claim : forecasts.likeliest(row, target);
      const double probability = forecasts.probability(row, target, claimed);
      gaps[claim][probability_bin(probability)] +=
          weight * (probability - (claimed == static_cast<size_t>(label) ? 1 : 0));
    }
    total += weight;
  });
  double worst = 0;
  for (const auto& bins : gaps) {
    double sum = 0;
    for (const double gap : bins) sum += std::abs(gap);
    if (!(sum <= worst)) worst = sum;
  }
  return total > 0 ? std::optional(worst / total) : std::nullopt;
}

Metrics gaussian_scores(const Forecasts& forecasts, const Truth& truth, size_t target, const FeatureColumn& column) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::pi;
  using std::numbers::sqrt2;
  constexpr size_t kBins = 20;
  const double unit = column.scaling.scale;
  Mean nll;
  Mean crps;
  std::array<double, kBins> bins{};
  double total = 0;
  truth.for_each(target, [&](size_t row, double value, double weight) {
    const double spread = forecasts.std(row, target);
    const double z = std::abs(value - forecasts.mean(row, target)) / spread;
    const double level = std::erf(z / sqrt2);  // of the central interval that just reaches the value
    const double of_gaussian = (std::log(2 * pi) + z * z) / 2 + std::log(unit * spread);
    if (column.logarithmic) {
      nll.add(of_gaussian + column.scaling.invert(value), weight);
      crps.add(lognormal_crps(column.decoded(value), column.decoded(forecasts.mean(row, target)), unit * spread),
               weight);
    } else {
      nll.add(of_gaussian, weight);
      // Gneiting et al. 2005
      crps.add(unit * spread * (z * level + inv_sqrtpi * (sqrt2 * std::exp(-z * z / 2) - 1)), weight);
    }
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
