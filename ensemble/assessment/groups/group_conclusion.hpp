// With `per`, each group is concluded as an ordinary model, and the whole then gets its scores from theirs.
#pragma once

#include <functional>

#include "ensemble/assessment/held_out.hpp"
#include "ensemble/tabular/groups/prepared_groups.hpp"
#include "ensemble/training/loop/monitor.hpp"

namespace manyfit {

/// Does to a group's model what would be done to an ordinary one. The monitor is the group's own.
using ConcludeGroup = std::function<void(Model&, const Scoring&, const PreparedTable&, Monitor&)>;

/// Gives the model its groups. Its members come group after group, and each one's `group` is a position in
/// `prepared.groups()`. A group without a member that has weights gets no model, and is named.
void conclude_groups(Model& whole, const PreparedGroups& prepared, const ConcludeGroup& conclude_one, Monitor& monitor);

}  // namespace manyfit
