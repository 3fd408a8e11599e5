#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

namespace manyfit {

/// A weighted mean of the values that are present.
class Mean {
 public:
  void add(std::optional<double> value, double weight = 1) {
    sum_ += value.value_or(0) * weight;
    weight_ += value ? weight : 0;
  }
  std::optional<double> value() const { return weight_ > 0 ? std::optional(sum_ / weight_) : std::nullopt; }

 private:
  double sum_ = 0;
  double weight_ = 0;
};

inline double square(double x) { return x * x; }

/// Interpolates between neighbours, as NumPy does. It reorders the values.
inline double quantile(std::vector<double>& values, double fraction) {
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(position);
  std::nth_element(values.begin(), below, values.end());
  const double above = below + 1 == values.end() ? *below : *std::min_element(below + 1, values.end());
  return *below + (above - *below) * (position - std::floor(position));
}

}  // namespace manyfit
