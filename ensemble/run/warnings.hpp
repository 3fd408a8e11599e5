// What a run has to tell its user about the members, before they train and after.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ensemble/training/loop/monitor.hpp"
#include "ensemble/training/state/member_state.hpp"

namespace manyfit {

struct IdleSetting {
  std::string_view name;
  std::string_view needs;  ///< what would give it an effect
};

/// Those that no member's optimizer or schedule reads.
std::vector<IdleSetting> idle_settings(std::span<const MemberState> members);

/// Warns of members that diverged or never started, and fails if no other is left. Refits do not count.
void account_for_failures(std::span<const MemberState> members, Scale scale, Monitor& monitor);

}  // namespace manyfit
