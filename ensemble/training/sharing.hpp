// Members among devices and ranks. Every rank keeps the whole roster, and trains a part of it at a time.
#pragma once

#include <span>
#include <vector>

#include "ensemble/training/roster.hpp"

namespace manyfit {

using Shares = std::vector<std::vector<size_t>>;

/// Cuts the members in `parts` of about equal work, each in rising order. Every rank gets the same answer.
Shares deal(Roster& roster, std::span<const size_t> members, size_t parts);

/// Gives every rank the members that each of the others has trained.
void exchange(Roster& roster, const Shares& by_rank);

/// Refuses to go on unless all ranks have the same data and options, and start from the same place.
void check_that_ranks_agree(Roster& roster);
/// The same for trials that come from the caller.
void require_same_trials(std::span<const Settings> trials);

}  // namespace manyfit
