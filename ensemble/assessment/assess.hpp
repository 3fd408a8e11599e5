// What a model learns of itself once its members have their shares, on held-out rows if there are any.
#pragma once

#include "ensemble/assessment/held_out.hpp"
#include "ensemble/tabular/prepared_table.hpp"

namespace manyfit {

/// Forgets all that was assessed. The model can still predict, with a spread as wide as the target's.
void forget_assessment(Model& model, double temperature);

/// Fits what no prediction can do without: the tempering of classes, or the noise. A temperature of 0 is fitted.
HeldOutScores fit_spread(Model& model, const Scoring& scoring, double temperature);

/// The same, and then the intervals, any threshold, the metrics, the diagnostics, the fingerprint and the out-of-fold
/// predictions.
void assess(Model& model, const Scoring& scoring, const Holdout& holdout, double temperature);

}  // namespace manyfit
