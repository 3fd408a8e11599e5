#pragma once

#include <span>
#include <string>
#include <vector>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// Gives each target's classes the weights that --class-weight asks for. `counts` has the rows of each class, for each
/// target.
void weigh_classes(Features& features, std::span<const std::string> request,
                   std::span<const std::vector<size_t>> counts);

}  // namespace manyfit
