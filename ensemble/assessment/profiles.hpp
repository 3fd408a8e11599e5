// Actual against predicted, along the prediction itself and along each feature.
#pragma once

#include "ensemble/model/diagnostics.hpp"
#include "ensemble/prediction/forecasts.hpp"
#include "ensemble/tabular/truth.hpp"
#include "ensemble/training/data/split.hpp"

namespace manyfit {

/// The forecasts and the truth of some rows of the data, with the features that encoded them.
struct ScoredData {
  const Features& features;
  Dataset data;
  const RowList& rows;
  Forecasts forecasts;
  const Truth& truth;
};

/// Fills in the `profiled` output, the `lift` and the `profiles` of diagnostics that have their tallies. The parts may
/// differ only in their scaling, as groups do. If the ranks divide the data, all must call this.
void add_profiles(std::span<const ScoredData> parts, Diagnostics& diagnostics);

}  // namespace manyfit
