#pragma once

#include "lib/graph/node.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::graph {

/// Each row's loss times its weight, [rows], from `outputs` and a `y` with the columns that the objective describes.
Tensor row_losses(const Tensor& outputs, const Tensor& y, const Objective& objective);

/// Makes that the loss of a graph that has an output, with a new input for y.
void add_loss(Computation& computation, const Objective& objective);

}  // namespace manyfit::graph
