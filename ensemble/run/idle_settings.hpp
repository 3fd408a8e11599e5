#pragma once

#include <string_view>
#include <vector>

#include "ensemble/training/state/member_state.hpp"

namespace manyfit {

struct IdleSetting {
  std::string_view name;
  std::string_view needs;  ///< what would give it an effect
};

/// Those that no member's optimizer or schedule reads.
std::vector<IdleSetting> idle_settings(std::span<const MemberState> members);

}  // namespace manyfit
