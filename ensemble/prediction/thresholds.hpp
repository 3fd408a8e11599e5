// The probability from which the second of two classes is predicted.
#pragma once

#include <vector>

#include "ensemble/prediction/forecasts.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit {

/// For each target, the probability that the features' rule gives. Empty if it gives none.
std::vector<double> given_thresholds(const Features& features);

/// For each target, the one that scores best on these rows. Empty if the rows lack a class of some target.
std::vector<double> best_thresholds(ThresholdMetric metric, const Forecasts& forecasts, const Truth& truth);

/// For each target of each row, one that was chosen without that row. A score under the best of all would flatter.
std::vector<double> cross_fitted_thresholds(ThresholdMetric metric, const Forecasts& forecasts, const Truth& truth);

}  // namespace manyfit
