// From trained members to a whole model.
#pragma once

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Warns of members that diverged or never started, and fails if no other is left.
void account_for_failures(Roster& roster);

/// Gives the same share to those of `members` that have weights.
void share_equally(Model& model, std::vector<size_t> members);

/// Once members have their shares and any refit: balances and assesses them, writes any --oof file, and takes the model
/// out of the roster.
Ensemble finish(Roster& roster);

}  // namespace manyfit
