#pragma once

#include "ensemble/assessment/held_out.hpp"

namespace manyfit {

/// What a fit has found.
struct TemperingFit {
  bool matters = false;   ///< the correction was more than slight
  bool sharpens = false;  ///< the probabilities were too cautious, beyond what chance explains
};

/// Corrects the model's temperature and logit shifts, so that held-out probabilities like these become calibrated. The
/// temperature sets how far apart they lie. Alone, it would move a rare class's rate too, which the shifts put back.
TemperingFit fit_tempering(const ScoredRows& held_out, Model& model);

}  // namespace manyfit
