#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace manyfit {

/// The weighted mean of the members' forecasts, and their variance around it: [rows, width] each.
class Mixture {
 public:
  explicit Mixture(size_t values) : mean_(values), mean_square_(values) {}

  /// A row's shares must add up to 1 in the end.
  void add(size_t first, std::span<const float> values, double share) {
    for (size_t i = 0; i < values.size(); ++i) {
      mean_[first + i] += share * values[i];
      mean_square_[first + i] += share * values[i] * values[i];
    }
  }

  /// Mixes in `count` values of another mixture, from `from` on, so that they make up `share` of the result.
  void blend(size_t first, const Mixture& other, size_t from, size_t count, double share) {
    for (size_t i = 0; i < count; ++i) {
      mean_[first + i] += share * (other.mean_[from + i] - mean_[first + i]);
      mean_square_[first + i] += share * (other.mean_square_[from + i] - mean_square_[first + i]);
    }
  }

  const std::vector<double>& mean() const { return mean_; }
  double variance(size_t i) const { return std::max(0.0, mean_square_[i] - mean_[i] * mean_[i]); }

 private:
  std::vector<double> mean_;
  std::vector<double> mean_square_;
};

}  // namespace manyfit
