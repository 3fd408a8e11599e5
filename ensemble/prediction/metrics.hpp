// Scores of predictions. Predictions and truth come in as the network sees them; scores go out in the target's units.
#pragma once

#include <span>
#include <vector>

#include <manyfit/results.hpp>

#include "ensemble/features/features.hpp"
#include "ensemble/model/metric_names.hpp"
#include "ensemble/prediction/mixture.hpp"

namespace manyfit {

/// The sums behind the metrics that can be taken a few rows at a time.
class ErrorSums {
 public:
  /// `predicted` is [rows, outputs], and `truth` [rows, targets].
  template <class T>
  void add(const Features& features, std::span<const T> predicted, const float* truth);

  /// rmse, mae and r2, or accuracy and log_loss. `variances` are those of the true targets.
  Metrics metrics(const Features& features, std::span<const double> variances) const;
  double mean_squared_error(size_t target) const { return targets_[target].squared / static_cast<double>(rows_); }

 private:
  struct Errors {
    double squared = 0;
    double absolute = 0;
  };
  std::vector<Errors> targets_;
  double log_loss_ = 0;
  size_t correct_ = 0;
  size_t rows_ = 0;
};

std::vector<double> target_variances(const Features& features, std::span<const float> truth);

/// Of a Gaussian with the mixture's mean, and its variance plus the noise's.
double negative_log_likelihood(const Features& features, const Mixture& mixture, std::span<const double> noise,
                               std::span<const float> truth);
/// Under the ROC curve; with more than two classes, the mean of each against the rest. Empty if only one occurs.
std::optional<double> area_under_curve(std::span<const double> probabilities, std::span<const float> labels);
/// The gap between confidence and accuracy, averaged over 15 equal bins of confidence (Guo et al. 2017).
double expected_calibration_error(std::span<const double> probabilities, std::span<const float> labels);

/// One metric of predictions that have no spread: `nll` takes that of their errors. NaN if it cannot be had.
double score_by(const MetricField& metric, const Features& features, std::span<const double> predicted,
                std::span<const float> truth);

/// There must be a value.
Distribution distribution_of(std::vector<double> values);

/// Each figure's mean over those that have it.
Metrics mean_of(std::span<const Metrics> all);

}  // namespace manyfit
