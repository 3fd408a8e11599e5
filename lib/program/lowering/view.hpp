// Tensors as strides over memory, so that rearranging one moves nothing.
#pragma once

#include <array>
#include <optional>

#include "lib/graph/node.hpp"

namespace manyfit::graph {

using Strides = std::array<int64_t, kMaxRank>;

/// Where a tensor's elements lie in a buffer. An axis of 1 has a stride of 0.
struct View {
  int buffer = -1;
  int64_t start = 0;
  Strides strides{};

  bool operator==(const View&) const = default;
};

/// Whether the node only rearranges its operand.
inline bool is_view(const Node& node) { return node.op >= Op::reshape && node.op <= Op::windows; }

/// Row-major, but with the rows outermost, and room for `capacity` of them.
Strides dense_strides(const Shape& shape, int64_t capacity = 1);

/// Dense, with the axes in the order of `hints`. An axis without one goes just inside the axis before it.
Strides dense_like(const Shape& shape, Strides hints);

/// None if the elements would have to move.
std::optional<Strides> reshaped(const Strides& strides, const Shape& from, const Shape& to);

/// The view of a node that rearranges an operand with this view and shape. None if the elements would have to move.
std::optional<View> view_through(const Node& node, View view, const Shape& shape);

/// Windows of that shape, over a tensor with this view. `sliding` begins with the axis, the stride and the dilation.
View windows_of(View view, const Integers& sliding, const Shape& windows);

/// For a tensor of `own` rank among others of `rank`, to which it broadcasts.
View aligned(View view, size_t own, size_t rank);

}  // namespace manyfit::graph
