#include "lib/program/lowering/view.hpp"

#include <algorithm>
#include <utility>

namespace manyfit::graph {

Strides dense_strides(const Shape& shape, int64_t capacity) {
  Strides strides{};
  int64_t next = 1;
  for (const bool rows : {false, true}) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] == 1 || (shape[axis] == kRows) != rows) continue;
      strides[axis] = next;
      next *= rows ? capacity : shape[axis];
    }
  }
  return strides;
}

Strides dense_like(const Shape& shape, Strides hints) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kRows || hints[axis] == 0)
      hints[axis] = shape[axis] == kRows || axis == 0 ? INT64_MAX : hints[axis - 1];
  }
  Integers order = axes_in(shape, {});
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return hints[axis]; });
  Shape sorted;
  for (const int64_t axis : order) sorted.push_back(shape[axis]);
  const Strides dense = dense_strides(sorted);
  Strides strides{};
  for (size_t i = 0; const int64_t axis : order) strides[axis] = dense[i++];
  return strides;
}

std::optional<Strides> reshaped(const Strides& strides, const Shape& from, const Shape& to) {
  Strides made{};
  // From the innermost axis out, `left` elements are `stride` apart and have no new axis yet.
  size_t source = from.size();
  int64_t left = 1;
  int64_t stride = 0;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    while (to[axis] == kRows ? left != kRows : left % to[axis] != 0) {
      if (from[--source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != stride * left) return std::nullopt;
      left *= from[source];
    }
    made[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return made;
}

std::optional<View> view_through(const Node& node, View view, const Shape& shape) {
  if (node.op == Op::reshape) {
    const std::optional<Strides> strides = reshaped(view.strides, shape, node.shape);
    if (!strides) return std::nullopt;
    view.strides = *strides;
  } else if (node.op == Op::transpose) {
    const Strides old = view.strides;
    std::ranges::transform(node.integers, view.strides.begin(), [&](int64_t axis) { return old[axis]; });
  } else if (node.op == Op::slice) {
    int64_t& stride = view.strides[node.integers[0]];
    view.start += node.integers[1] * stride;
    if (node.shape[node.integers[0]] == 1) stride = 0;
  } else if (node.op == Op::windows) {
    return windows_of(view, node.integers, node.shape);
  }
  return view;
}

View windows_of(View view, const Integers& sliding, const Shape& windows) {
  const int64_t axis = sliding[0];
  const int64_t stride = view.strides[axis];
  std::shift_right(view.strides.begin() + axis, view.strides.end(), 1);
  for (const int64_t i : {0, 1}) view.strides[axis + i] = windows[axis + i] == 1 ? 0 : stride * sliding[1 + i];
  return view;
}

View aligned(View view, size_t own, size_t rank) {
  const Strides old = std::exchange(view.strides, {});
  std::copy_n(old.begin(), own, view.strides.begin() + static_cast<ptrdiff_t>(rank - own));
  return view;
}

}  // namespace manyfit::graph
