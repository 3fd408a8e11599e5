#pragma once

#include <manyfit/results.hpp>

#include "ensemble/tabular/truth.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// Scores on `rows`, whose truth this is, the best guess that ignores all features: the training rows' class
/// frequencies, their median or quantiles if the loss aims at those, and otherwise their mean, per unit of any
/// exposure.
Metrics score_baseline(const Features& features, const TrainingData& data, const RowList& rows, const Truth& truth);

}  // namespace manyfit
