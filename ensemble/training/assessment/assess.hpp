// What a model learns of itself once its members have their shares, on held-out rows if there are any.
#pragma once

#include "ensemble/training/assessment/held_out.hpp"

namespace manyfit {

/// Forgets all that was assessed. The model can still predict, with a spread as wide as the target's.
void forget_assessment(const Job& job, Model& model);

/// Fits what no prediction can do without: the tempering of classes, or the noise.
HeldOutVerdicts fit_spread(const Job& job, Model& model, const Budget& budget);

/// The same, and then the intervals, the metrics, the diagnostics and the out-of-fold predictions.
void assess(const Job& job, Model& model, const Budget& budget = {});

}  // namespace manyfit
