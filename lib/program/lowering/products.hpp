// Products that take on the addition after them.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// Whether a node multiplies each row by the same factor, as a layer does by its weights, and keeps the rows.
bool has_shared_factor(const Nodes& nodes, const Node& node);

/// The same results, where a `dot` may have a third operand, of its own shape, which it adds.
///
/// Without rows, that is another product which nothing else reads, so that a weight which is used at each step of a
/// sequence has one buffer for its gradient. In lanes it may also be a bias, or any tensor that is stored anyway.
Tensors with_addends(Operands results, bool in_lanes);

inline bool adds_in_place(const Node& node) {
  return node.op == Op::dot && node.operands.size() == 3 && row_axes(node.shape) == 0;
}

}  // namespace manyfit::graph
