#include "lib/program/lowering/axes/links.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"

namespace manyfit::graph {
namespace {

/// The axis of `to` that has as many values before it, and the rows on the same side.
int64_t link_of_reshape(const Shape& from, int64_t axis, const Shape& to) {
  const auto before = [](const Shape& shape, int64_t end) {
    return std::accumulate(shape.begin(), shape.begin() + end, int64_t{1}, std::multiplies());  // kRows gives a sign
  };
  for (int64_t own = 0; own < std::ssize(to); ++own) {
    if (to[own] == from[axis] && before(to, own) == before(from, axis)) return own;
  }
  return kUnlinked;
}

/// Whatever their sizes.
int64_t link_of(const Node& node, size_t operand, const Shape& from, int64_t axis) {
  switch (node.op) {
    case Op::function:
    case Op::cast:
    case Op::stop_gradient:
    case Op::broadcast:
    case Op::sum:
    case Op::max:
    case Op::dot: return axis + std::ssize(node.shape) - std::ssize(from);
    case Op::transpose: return std::ranges::find(node.integers, axis) - node.integers.begin();
    case Op::reshape: return link_of_reshape(from, axis, node.shape);
    case Op::gather: return operand == 0 && axis == node.integers[0] ? kUnlinked : axis;
    case Op::slice:
    case Op::concatenate: return axis == node.integers[0] ? kUnlinked : axis;
    case Op::windows: return axis == node.integers[0] ? kUnlinked : axis + (axis > node.integers[0] ? 1 : 0);
    default: return kUnlinked;
  }
}

}  // namespace

Integers links_of(const Nodes& nodes, const Node& node, size_t operand) {
  const Shape& from = nodes[node.operands[operand]].shape;
  return collect<int64_t>(indices(from.size()), [&](int64_t axis) {
    const int64_t own = from[axis] == 1 ? kUnlinked : link_of(node, operand, from, axis);
    return own != kUnlinked && node.shape[own] == from[axis] ? own : kUnlinked;
  });
}

bool is_divisible(const Nodes& nodes, const Node& node, int64_t axis) {
  return node.op == Op::broadcast || std::ranges::any_of(indices(node.operands.size()), [&](size_t operand) {
           return std::ranges::count(links_of(nodes, node, operand), axis) > 0;
         });
}

Tensor resized(Nodes& to, Node node, Operands operands, const Shape& shape) {
  std::ranges::transform(operands, node.operands.begin(), id_of);
  if (node.op == Op::reshape || node.op == Op::broadcast) node.integers = shape;
  if (node.op == Op::random) node.integers = with_axis(shape, 0, node.integers[0]);
  node.shape = shape;
  return to.add(std::move(node));
}

}  // namespace manyfit::graph
