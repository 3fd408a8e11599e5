#pragma once

#include "ensemble/training/assessment/held_out.hpp"

namespace manyfit {

/// Corrects the model's temperature and logit shifts, so that held-out probabilities like these become calibrated. The
/// temperature sets how far apart they lie. Alone, it would move a rare class's rate too, which the shifts put back.
/// Returns whether the correction was more than slight.
bool fit_tempering(const Verdicts& held_out, Model& model);

}  // namespace manyfit
