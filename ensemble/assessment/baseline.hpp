// What simpler models make of the rows that an ensemble was scored on. Like its members, they learn from other rows.
#pragma once

#include <manyfit/results.hpp>

#include "ensemble/assessment/held_out.hpp"

namespace manyfit {

/// Fills in the `baseline` and the `linear` model of diagnostics that are of `rows`, whose truth this is.
void score_baselines(const Model& model, const Scoring& scoring, const RowList& rows, const Truth& truth,
                     Diagnostics& diagnostics);

}  // namespace manyfit
