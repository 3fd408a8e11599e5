// From a member's settings to what an engine takes.
#pragma once

#include "ensemble/options/settings.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// It borrows the split.
Member engine_member(const MemberSettings& settings, int id, const Split& split);

}  // namespace manyfit
