#pragma once

#include <map>
#include <string>
#include <vector>

#include "ensemble/prediction/groups/pooling.hpp"
#include "ensemble/tabular/groups/prepared_groups.hpp"

namespace manyfit {

/// Gives a model with groups its evaluations and diagnostics. `by_rows` has the groups that were scored on "valid",
/// "test" and "train". Training rows flatter, so they count only if no group has validation rows.
void assess_overall(Model& whole, const PreparedGroups& prepared,
                    const std::map<std::string, std::vector<ScoredGroup>>& by_rows);

}  // namespace manyfit
