#pragma once

#include <vector>

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Takes `members` through `share` of their epochs, on all ranks and devices, as many at once as fit in memory, and
/// with checkpoints on the way. A member that pauses and goes on ends as if it had never paused. After a stop, those
/// not yet started stay as they were.
void train_in_waves(Roster& roster, std::vector<size_t> members, double share = 1);

}  // namespace manyfit
