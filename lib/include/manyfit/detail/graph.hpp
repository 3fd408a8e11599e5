// What an importer needs beside <manyfit/graph.hpp>.
#pragma once

#include <manyfit/graph.hpp>

namespace manyfit::detail {

/// Zeros of `shape`, plus each value where `take_along_axis` would have taken it from.
graph::Tensor scatter_add(const graph::Tensor& values, const graph::Tensor& indices, int axis,
                          const graph::Shape& shape);

/// `with_gradient` in two steps, for a formula that is recorded already. `pairs` has an x and the gradient by it in
/// turn.
graph::Tensor cotangent(const graph::Tensor& y);
graph::Tensor with_gradient(const graph::Tensor& cotangent, const std::vector<graph::Tensor>& pairs);

}  // namespace manyfit::detail
