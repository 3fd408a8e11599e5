// The checkpoint file. docs/long-runs.md has its format.
#pragma once

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Whether training a member for more epochs would have taken the same steps so far.
bool can_be_extended(const Options& options, int id);

/// Writes the job's checkpoint whole or not at all, if it has one.
void save_checkpoint(Roster& roster);

/// Call it once the members are enrolled. Checks the options of long runs and, with --resume, takes over the checkpoint
/// if there is one. Refuses that of another job, and says how it differs.
void start_from_checkpoint(Roster& roster);

}  // namespace manyfit
