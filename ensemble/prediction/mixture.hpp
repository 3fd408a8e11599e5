#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "ensemble/prediction/head.hpp"

namespace manyfit {

/// The weighted mean of the members' forecasts, [rows, width], and in a regression their variance around it.
class Mixture {
 public:
  Mixture(const Head& head, size_t rows)
      : mean_(rows * head.width), mean_square_(head.classes > 0 ? 0 : mean_.size()) {}

  /// For all the rows that are scored, where classes may be many: their probabilities are kept as floats. It is filled
  /// by `blend`.
  static Mixture compact(const Head& head, size_t rows) {
    Mixture mixture(head, head.classes > 0 ? 0 : rows);
    if (head.classes > 0) mixture.narrow_mean_.resize(rows * head.width);
    return mixture;
  }

  /// A row's shares must add up to 1 in the end.
  void add(size_t first, std::span<const float> values, double share) {
    for (size_t i = 0; i < values.size(); ++i) mean_[first + i] += share * values[i];
    if (mean_square_.empty()) return;
    for (size_t i = 0; i < values.size(); ++i) mean_square_[first + i] += share * values[i] * values[i];
  }

  /// Mixes in `count` values of another mixture, from `from` on, so that they make up `share` of the result.
  void blend(size_t first, const Mixture& other, size_t from, size_t count, double share) {
    const auto mix = [&]<class T>(std::vector<T>& own, const auto& others) {
      for (size_t i = 0; !own.empty() && i < count; ++i)
        own[first + i] += static_cast<T>(share * (others(from + i) - own[first + i]));
    };
    const auto other_mean = [&](size_t i) { return other.mean_.empty() ? other.narrow_mean_[i] : other.mean_[i]; };
    mix(mean_, other_mean);
    mix(narrow_mean_, other_mean);
    mix(mean_square_, [&](size_t i) { return other.mean_square_[i]; });
  }

  /// One of the two is empty.
  const std::vector<double>& mean() const { return mean_; }
  const std::vector<float>& narrow_mean() const { return narrow_mean_; }
  double variance(size_t i) const { return std::max(0.0, mean_square_[i] - mean_[i] * mean_[i]); }

 private:
  std::vector<double> mean_;
  std::vector<double> mean_square_;
  std::vector<float> narrow_mean_;
};

}  // namespace manyfit
