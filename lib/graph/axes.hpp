// Operations along axes that the library needs, beside those of <manyfit/graph.hpp>.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// Op::sum or Op::max. The axes stay, with a size of 1.
Tensor reduce(Op op, const Tensor& x, Integers axes);
Tensor dot(const Tensor& a, const Tensor& b, Integers axes);
/// Undoes broadcasting, as a gradient must.
Tensor sum_to(const Tensor& x, const Shape& shape);
/// As `take`, for indices with at least one axis. One that is out of range takes the nearest entry.
Tensor take_nearest(const Tensor& table, const Tensor& indices, size_t axis);

Tensor zeros(Nodes& nodes, const Shape& shape, Type type = Type::real);
Tensor arange(Nodes& nodes, int64_t count);
Tensor uniform(Nodes& nodes, const Shape& shape, uint32_t stream);

}  // namespace manyfit::graph
