// From trained members to a whole model.
#pragma once

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Warns of members that diverged or never started, and fails if no other is left.
void account_for_failures(Roster& roster);

/// Gives every member that has weights the same share.
void share_equally(Model& model);

/// Fits the noise and takes the metrics, on held-out rows if there are any.
void score_model(Roster& roster);

}  // namespace manyfit
