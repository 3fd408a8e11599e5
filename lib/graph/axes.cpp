#include "lib/graph/axes.hpp"

#include <algorithm>

#include <manyfit/detail/graph.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/elementwise.hpp"

namespace manyfit::graph {
namespace {

Tensor reduced(std::string_view name, Op op, const Tensor& x, const Axes& axes, bool keep_axes) {
  return explained(name, {x}, [&] {
    const Integers own = axes_in(x.shape(), axes);
    const Tensor result = reduce(op, cast(x, std::max(x.type(), Type::integer)), own);
    return keep_axes ? result : reshape(result, without_axes(x.shape(), own));
  });
}

}  // namespace

Tensor reduce(Op op, const Tensor& x, Integers axes) {
  std::erase_if(axes, [&](int64_t axis) { return x.shape()[axis] == 1; });
  return axes.empty() ? x : apply(op, {x}, std::move(axes));
}

Tensor dot(const Tensor& a, const Tensor& b, Integers axes) {
  std::erase_if(axes, [&](int64_t axis) { return a.shape()[axis] == 1 && b.shape()[axis] == 1; });
  return axes.empty() ? a * b : apply(Op::dot, {a, b}, std::move(axes));
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : reshape(reduce(Op::sum, x, repeated_axes(shape, x.shape())), shape);
}

Tensor take_nearest(const Tensor& table, const Tensor& indices, size_t axis) {
  // The table's axis lies under the last of the indices' axes.
  const size_t added = indices.shape().size() - 1;
  Shape wider = table.shape();
  wider.insert(wider.begin() + static_cast<ptrdiff_t>(axis), added, 1);
  Shape under = padded_to(axis + added + 1, indices.shape());
  under.resize(wider.size(), 1);
  return apply(Op::gather, {reshape(table, wider), reshape(indices, under)}, {static_cast<int64_t>(axis + added)});
}

Tensor zeros(Nodes& nodes, const Shape& shape, Type type) {
  return broadcast_to(constant(nodes, {{0}}, Shape(shape.size(), 1), type), shape);
}

Tensor arange(Nodes& nodes, int64_t count) { return apply(nodes, {.op = Op::arange, .integers = {count}}, {}); }

Tensor uniform(Nodes& nodes, const Shape& shape, uint32_t stream) {
  return apply(nodes, {.op = Op::random, .integers = with_axis(shape, 0, stream)}, {});
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : explained("reshape", {x}, [&] { return apply(Op::reshape, {x}, shape); });
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return explained("broadcast_to", {x}, [&] {
    const Tensor padded = reshape(x, padded_to(shape.size(), x.shape()));
    return padded.shape() == shape ? padded : apply(Op::broadcast, {padded}, shape);
  });
}

Tensor transpose(const Tensor& x, const std::vector<int>& order) {
  return explained("transpose", {x}, [&] {
    auto axes = collect<int64_t>(order, [&](int axis) { return axis_in(x.shape(), axis); });
    if (order.empty() && x.shape().size() < 2) refuse("it has no two axes to swap");
    if (order.empty()) {
      axes = axes_in(x.shape(), {});
      std::iter_swap(axes.end() - 1, axes.end() - 2);
    }
    return axes == axes_in(x.shape(), {}) ? x : apply(Op::transpose, {x}, axes);
  });
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop) {
  return explained("slice", {x}, [&] {
    const size_t own = axis_in(x.shape(), axis);
    if (start == 0 && stop == x.shape()[own] && stop != kRows) return x;
    return apply(Op::slice, {x}, {static_cast<int64_t>(own), start, stop});
  });
}

Tensor concatenate(const std::vector<Tensor>& parts, int axis) {
  return explained("concatenate", parts, [&] {
    if (parts.empty()) refuse("it needs at least one part");
    const auto own = static_cast<int64_t>(axis_in(parts[0].shape(), axis));
    const Type type = common_type(parts);
    const auto alike = collect<Tensor>(parts, [&](const Tensor& part) { return cast(part, type); });
    return parts.size() == 1 ? parts[0] : apply(Op::concatenate, alike, {own});
  });
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value) {
  return explained("pad", {x}, [&] {
    const size_t own = axis_in(x.shape(), axis);
    if (before == 0 && after == 0) return x;
    if (x.shape()[own] == kRows) refuse("the rows cannot be padded, since their count varies");
    if (std::min(before, after) < -kMaxInteger || std::max(before, after) > kMaxInteger)
      refuse("padding reaches 2^24 at most");
    Tensors parts{x};
    for (const bool is_after : {false, true}) {
      Shape shape = x.shape();
      shape[own] = is_after ? after : before;
      if (shape[own] <= 0) continue;
      const Tensor filler = constant(nodes_of(x), {{value}}, Shape(shape.size(), 1), x.type());
      parts.insert(is_after ? parts.end() : parts.begin(), broadcast_to(filler, shape));
    }
    const Tensor padded = concatenate(parts, axis);
    return slice(padded, axis, std::max<int64_t>(-before, 0), padded.shape()[own] + std::min<int64_t>(after, 0));
  });
}

Tensor sum(const Tensor& x, const Axes& axes, bool keep_axes) { return reduced("sum", Op::sum, x, axes, keep_axes); }
Tensor max(const Tensor& x, const Axes& axes, bool keep_axes) { return reduced("max", Op::max, x, axes, keep_axes); }
Tensor min(const Tensor& x, const Axes& axes, bool keep_axes) { return -reduced("min", Op::max, -x, axes, keep_axes); }

}  // namespace manyfit::graph

namespace manyfit::detail {

graph::Tensor windows(const graph::Tensor& x, int axis, int64_t taps, int64_t stride, int64_t dilation) {
  return graph::explained("windows", {x}, [&] {
    const auto own = static_cast<int64_t>(graph::axis_in(x.shape(), axis));
    return apply(graph::Op::windows, {x}, {own, stride, dilation, taps});
  });
}

graph::Tensor overlap_add(const graph::Tensor& x, int axis, int64_t length, int64_t stride, int64_t dilation) {
  return graph::explained("overlap_add", {x}, [&] {
    const auto own = static_cast<int64_t>(graph::axis_in(x.shape(), axis));
    return apply(graph::Op::overlap_add, {x}, {own, stride, dilation, length});
  });
}

}  // namespace manyfit::detail
