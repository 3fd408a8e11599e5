// What an importer needs beside <manyfit/graph.hpp>.
#pragma once

#include <manyfit/graph.hpp>

namespace manyfit::detail {

/// Zeros of `shape`, plus each value where `take_along_axis` would have taken it from.
graph::Tensor scatter_add(const graph::Tensor& values, const graph::Tensor& indices, int axis,
                          const graph::Shape& shape);

/// The axis becomes [positions, taps]. Tap k of window p is element p * stride + k * dilation.
graph::Tensor windows(const graph::Tensor& x, int axis, int64_t taps, int64_t stride, int64_t dilation);
/// The other way: this axis and the next become one of zeros, plus each tap at its element.
graph::Tensor overlap_add(const graph::Tensor& x, int axis, int64_t length, int64_t stride, int64_t dilation);

/// Takes x [..., steps, features], PyTorch's weight_ih and weight_hh, the sum of its biases, and the first h and c. It
/// gives [..., steps + 1, width]: each step's h, and then the last c.
graph::Tensor lstm(const std::vector<graph::Tensor>& operands, bool reversed);
/// Takes x, weight_ih, weight_hh, bias_ih, bias_hh and the first h. It gives each step's h.
graph::Tensor gru(const std::vector<graph::Tensor>& operands, bool reversed);

/// `with_gradient` in two steps, for a formula that is recorded already. `pairs` has an x and the gradient by it in
/// turn.
graph::Tensor cotangent(const graph::Tensor& y);
graph::Tensor with_gradient(const graph::Tensor& cotangent, const std::vector<graph::Tensor>& pairs);

}  // namespace manyfit::detail
