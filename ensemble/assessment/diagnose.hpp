#pragma once

#include "ensemble/model/diagnostics.hpp"
#include "ensemble/prediction/forecasts.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit {

/// Puts forecasts and their truth in bins. The name of the rows, the baselines and the profiles are left to the caller.
Diagnostics diagnose(const Features& features, const Forecasts& forecasts, const Truth& truth);

}  // namespace manyfit
