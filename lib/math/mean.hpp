#pragma once

#include <optional>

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

}  // namespace manyfit
