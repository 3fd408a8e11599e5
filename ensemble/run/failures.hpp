#pragma once

#include <span>

#include "ensemble/training/loop/monitor.hpp"
#include "ensemble/training/state/member_state.hpp"

namespace manyfit {

/// Warns of members that diverged or never started, and fails if no other is left. Refits do not count.
void account_for_failures(std::span<const MemberState> members, Scale scale, Monitor& monitor);

}  // namespace manyfit
