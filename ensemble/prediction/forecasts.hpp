#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "ensemble/prediction/head.hpp"
#include "ensemble/prediction/mixture.hpp"

namespace manyfit {

/// Forecasts of some rows, read by row and target in scaled units. It borrows all that it is given.
class Forecasts {
 public:
  /// `noise` is as in Model.
  Forecasts(const Head& head, std::span<const double> values, std::span<const double> noise = {})
      : head_(head), values_(values), noise_(noise) {}
  Forecasts(const Head& head, const Mixture& mixture, std::span<const double> noise = {})
      : head_(head), values_(mixture.mean()), noise_(noise), mixture_(&mixture) {}

  const Head& head() const { return head_; }
  std::span<const double> values() const { return values_; }
  size_t rows() const { return values_.size() / head_.width; }

  double mean(size_t row, size_t target) const { return values_[row * head_.width + target]; }
  double scatter(size_t row, size_t target) const {
    return head_.has_scatter ? values_[row * head_.width + head_.scatter_at(target)] : 1;
  }
  double model_variance(size_t row, size_t target) const {
    return mixture_ != nullptr ? mixture_->variance(row * head_.width + target) : 0;
  }
  double noise_variance(size_t row, size_t target) const {
    return noise_[target] * noise_[target] * scatter(row, target);
  }
  double std(size_t row, size_t target) const {
    return std::sqrt(model_variance(row, target) + noise_variance(row, target));
  }
  std::span<const double> quantiles(size_t row, size_t target) const {
    return values_.subspan(row * head_.width + head_.quantiles_at(target), head_.levels);
  }

  std::span<const double> probabilities(size_t row, size_t target) const {
    return values_.subspan(row * head_.width + target * head_.classes, head_.classes);
  }
  size_t likeliest(size_t row, size_t target) const {
    const std::span own = probabilities(row, target);
    return std::ranges::max_element(own) - own.begin();
  }

 private:
  Head head_;
  std::span<const double> values_;
  std::span<const double> noise_;
  const Mixture* mixture_ = nullptr;
};

}  // namespace manyfit
