// Members among devices and ranks. Every rank keeps all members, and trains some of them at a time.
#pragma once

#include <span>
#include <vector>

#include "ensemble/training/state/member_state.hpp"

namespace manyfit {

using Partition = std::vector<std::vector<size_t>>;

/// Cuts the members in `parts` of about equal work, each in rising order. Every rank gets the same answer.
Partition partition(const MemberSet& set, std::span<const size_t> members, size_t parts);

/// A collective: it gives every rank the members that each of the others has trained.
void all_gather(MemberSet& set, const Partition& by_rank);

}  // namespace manyfit
