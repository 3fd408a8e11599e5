// Which axes run side by side through a node, so that a part of the one is made from the same part of the other.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

constexpr int64_t kUnlinked = -1;

/// For each axis of one of a node's operands, the node's own axis. An axis of 1 has none.
Integers links_of(const Nodes& nodes, const Node& node, size_t operand);

/// Whether the node could compute a part of this axis, given that part of the axes that are linked to it.
bool is_divisible(const Nodes& nodes, const Node& node, int64_t axis);

/// The same operation with another shape, whose operands differ from the old ones in just the same way.
Tensor resized(Nodes& to, Node node, Operands operands, const Shape& shape);

}  // namespace manyfit::graph
