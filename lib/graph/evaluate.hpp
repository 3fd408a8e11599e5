// A graph's values by the primitives' reference formulas, in double precision and without any lowering.
#pragma once

#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph {

/// Composites count as their definitions.
std::vector<Values> evaluate(Operands results, const Leaves& leaves = {});
/// Of one primitive.
Values compute(const Arguments& arguments);

}  // namespace manyfit::graph
