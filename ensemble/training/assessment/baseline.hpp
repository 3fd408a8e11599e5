#pragma once

#include <manyfit/results.hpp>

#include "ensemble/prediction/truth.hpp"
#include "ensemble/training/job.hpp"

namespace manyfit {

/// Scores on `rows`, whose truth this is, the best guess that ignores all features: the training rows' class
/// frequencies, their median or quantiles if the loss aims at those, and otherwise their mean, per unit of any
/// exposure.
Metrics score_baseline(const Job& job, const RowList& rows, const Truth& truth);

}  // namespace manyfit
