// Scores of one target that judge a forecast's probabilities or spread, and so need all rows at once.
#pragma once

#include <optional>

#include <manyfit/results.hpp>

#include "ensemble/prediction/forecasts.hpp"
#include "ensemble/prediction/truth.hpp"

namespace manyfit {

/// Under the ROC curve; with more than two classes, the mean of each against the rest. Empty if only one occurs.
std::optional<double> area_under_curve(const Forecasts& forecasts, const Truth& truth, size_t target);

/// The gap between confidence and accuracy, averaged over 15 equal bins of confidence (Guo et al. 2017).
std::optional<double> class_calibration_error(const Forecasts& forecasts, const Truth& truth, size_t target);

/// nll, crps and ece of a Gaussian with the forecast's mean and spread. Here ece is the mean gap between the level of a
/// central interval and the share of rows in it, over the levels 0.05, 0.1, ... 0.95. `unit` is the target's scale.
Metrics gaussian_scores(const Forecasts& forecasts, const Truth& truth, size_t target, double unit);

}  // namespace manyfit
