#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// The same squeezed results, with one product for the whole gradient of a small matrix that is used a few times, as
/// each is in a loss on derivatives. The factors of the parts lie side by side, so the sum is deeper and has one start
/// and one end.
Tensors with_gradient_parts_joined(Operands results);

}  // namespace manyfit::graph
