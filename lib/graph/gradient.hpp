// Differentiation in reverse mode, from graph to graph.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// For an opaque node that has been reached: the gradient by its first operand, given that by its value.
using OpaqueRule = std::function<Tensor(const Tensor& y, const Tensor& dy)>;

/// Adds the nodes that take `dy`, a gradient by `y`, back to each of `xs`, and returns the gradients by those. There is
/// none by one that `y` does not depend on. The only composites on the way must be opaque.
std::vector<std::optional<Tensor>> gradients(const Tensor& y, const Tensor& dy, Operands xs,
                                             const OpaqueRule& opaque = {});
/// Of sum(y), through composites too, and with zeros for none.
Tensor gradient_of_sum(const Tensor& y, const Tensor& x);
/// Whether real numbers lead all the way from one of `xs` to `y`, past no stop_gradient.
bool passes_gradient(const Tensor& y, Operands xs);

}  // namespace manyfit::graph
