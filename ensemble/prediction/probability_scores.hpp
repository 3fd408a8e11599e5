// Scores of one target that judge a forecast's probabilities or spread, and so need all rows at once.
#pragma once

#include <optional>

#include <manyfit/results.hpp>

#include "ensemble/prediction/forecasts.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit {

/// auc and average_precision, of the second of two classes. With more, they are the means of each class that occurs
/// against the rest. auc is empty if only one occurs.
Metrics ranking_scores(const Forecasts& forecasts, const Truth& truth, size_t target);

/// Fifteen equal bins, with the two at the ends halved ten times over: 0.1% and 5% must not cancel in one bin.
constexpr size_t kProbabilityBins = 35;
size_t probability_bin(double probability);

/// The gap between a probability and how often it comes true, averaged over its bins (Guo et al. 2017). It is taken for
/// the likeliest class and for each class by itself, and the largest counts: a rare class is never the likeliest.
std::optional<double> class_calibration_error(const Forecasts& forecasts, const Truth& truth, size_t target);

/// nll, crps and ece of a Gaussian with the forecast's mean and spread. Here ece is the mean gap between the level of a
/// central interval and the fraction of rows in it, over the levels 0.05, 0.1, ... 0.95. Where a logarithm is learned,
/// they are those of the lognormal distribution.
Metrics gaussian_scores(const Forecasts& forecasts, const Truth& truth, size_t target, const FeatureColumn& column);

}  // namespace manyfit
