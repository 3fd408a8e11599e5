#include "lib/graph/shape.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::graph {

int64_t count_of(const Shape& shape, int64_t rows) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size == kRows ? rows : size;
  return count;
}

int row_axes(const Shape& shape) { return static_cast<int>(std::ranges::count(shape, kRows)); }

std::string to_text(const Shape& shape) {
  const auto name = [](int64_t size) { return size == kRows ? "rows" : std::to_string(size); };
  return fmt::format("[{}]", fmt::join(collect<std::string>(shape, name), ", "));
}

void check_limits(const Shape& shape) {
  if (shape.size() > kMaxRank) refuse("a tensor may have {} axes, and this needs {}", kMaxRank, shape.size());
  if (row_axes(shape) > kMaxRowAxes) refuse("at most {} axes of {} may be the rows", kMaxRowAxes, to_text(shape));
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size == kRows) continue;
    if (size < 1) refuse("each size in {} must be at least 1, unless it is the rows", to_text(shape));
    if (size > kMaxValues / count) refuse("a tensor may have 2^40 values, and {} has more", to_text(shape));
    count *= size;
  }
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape joint = a;
  for (size_t i = a.size() - b.size(); const int64_t size : b) {
    int64_t& own = joint[i++];
    if (own == 1) own = size;
    if (size != 1 && size != own) refuse("counted from the last axis, their sizes must be equal, or one of them 1");
  }
  return joint;
}

size_t axis_in(const Shape& shape, int64_t axis) {
  const auto rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) refuse("there is no axis {}", axis);
  return axis < 0 ? axis + rank : axis;
}

Integers axes_in(const Shape& shape, const Axes& axes) {
  Integers found(axes.listed.empty() ? shape.size() : 0);
  std::iota(found.begin(), found.end(), 0);
  for (const int axis : axes.listed) found.push_back(static_cast<int64_t>(axis_in(shape, axis)));
  std::ranges::sort(found);
  if (std::ranges::adjacent_find(found) != found.end()) refuse("an axis is named twice");
  return found;
}

Shape padded_to(size_t rank, Shape shape) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

Shape with_axis(Shape shape, size_t axis, int64_t size) {
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), size);
  return shape;
}

Shape without_axes(const Shape& shape, const Integers& axes) {
  Shape rest;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) rest.push_back(shape[axis]);
  }
  return rest;
}

Shape without_units(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::vector<int> inverse_of(const Integers& order) {
  std::vector<int> back(order.size());
  for (int axis = 0; const int64_t source : order) back[source] = axis++;
  return back;
}

Integers repeated_axes(const Shape& own, const Shape& whole) {
  const Shape padded = padded_to(whole.size(), own);
  Integers axes;
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
    if (padded[axis] == 1 && whole[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace manyfit::graph
