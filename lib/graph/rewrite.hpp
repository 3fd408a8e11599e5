// Passes from graph to graph.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// For each node, how many of `results` and of the nodes that they need read it.
std::vector<int> count_uses(Operands results);
/// The ids of the nodes that `results` need, rising, from `first` on.
std::vector<int> needed_by(Operands results, int first = 0);

/// What takes the place of `old`, given what took the place of its operands.
using Rule = std::function<Tensor(const Tensor& old, Operands operands)>;

/// Applies `rule` to all that `results` need, and returns what took their places. Nodes before `first` stay.
Tensors rewrite(Operands results, const Rule& rule, int first = 0);
/// The same for all of a computation, whose new nodes are in `to`.
Computation rewrite(const Computation& computation, std::shared_ptr<Nodes> to, const Rule& rule);

/// The same operation in `to`, on operands of the same shapes. A composite that `to` does not keep is expanded.
Tensor remake(Nodes& to, const Tensor& old, Operands operands);

/// With equal nodes merged, and without those that nothing needs. Its variables are its first nodes.
Computation compacted(const Computation& computation);

}  // namespace manyfit::graph
