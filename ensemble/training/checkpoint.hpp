// The checkpoint file. docs/long-runs.md has its format.
#pragma once

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Whether training a member for more epochs would have taken the same steps so far.
bool can_be_extended(const Options& options, int id);

/// Writes the job's checkpoint whole or not at all, if it has one.
void save_checkpoint(Roster& roster);

/// With --resume, what the checkpoint's job began with. It is to be given to the Job, which start_from_checkpoint()
/// then compares in full.
Beginning beginning_of(const Options& options);

/// Call it once the members are enrolled. Checks the options of long runs and, with --resume, takes over the checkpoint
/// if there is one. Refuses that of another job, and says how it differs. A search may have changed its trials'
/// settings, so `reassign` is to give the members those of the checkpoint's trials.
void start_from_checkpoint(Roster& roster, const std::function<void(std::span<const TrialRecord>)>& reassign = {});

}  // namespace manyfit
