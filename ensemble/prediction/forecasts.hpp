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
      : head_(head), values_(mixture.mean()), narrow_(mixture.narrow_mean()), noise_(noise), mixture_(&mixture) {}

  const Head& head() const { return head_; }
  size_t rows() const { return (values_.size() + narrow_.size()) / head_.width; }
  /// Calls `use` with the span of all values, be they doubles or floats.
  template <class Use>
  auto with_values(Use use) const {
    return narrow_.empty() ? use(values_) : use(narrow_);
  }

  double mean(size_t row, size_t target) const { return at(row, target); }
  double scatter(size_t row, size_t target) const { return head_.has_scatter ? at(row, head_.scatter_at(target)) : 1; }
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

  double probability(size_t row, size_t target, size_t label) const { return at(row, target * head_.classes + label); }
  size_t likeliest(size_t row, size_t target) const {
    return with_values([&](auto values) -> size_t {
      const std::span own = values.subspan(row * head_.width + target * head_.classes, head_.classes);
      return std::ranges::max_element(own) - own.begin();
    });
  }
  /// The likeliest class, unless the head has thresholds.
  size_t predicted_class(size_t row, size_t target) const {
    return with_values([&](auto values) {
      return head_.predicted_class(&values[row * head_.width + target * head_.classes], row, target);
    });
  }

 private:
  double at(size_t row, size_t place) const {
    return with_values([&](auto values) -> double { return values[row * head_.width + place]; });
  }

  Head head_;
  std::span<const double> values_;
  std::span<const float> narrow_;
  std::span<const double> noise_;
  const Mixture* mixture_ = nullptr;
};

}  // namespace manyfit
