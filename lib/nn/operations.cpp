// Operations on tensors that are made of a few primitives.
#include <algorithm>
#include <cmath>

#include <manyfit/detail/graph.hpp>

#include "lib/core/fail.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/elementwise.hpp"
#include "lib/graph/primitives/primitive.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit::graph {
namespace {

using primitives::axis_at;
using primitives::need;

Tensor define_matmul(Operands operands, const Node& /*call*/) {
  need(operands[0].shape().size() >= 2 && operands[1].shape().size() >= 2, "each needs two axes");
  const size_t rank = std::max(operands[0].shape().size(), operands[1].shape().size());
  const Shape a = padded_to(rank, operands[0].shape());
  const Shape b = padded_to(rank, operands[1].shape());
  need(a[rank - 1] == b[rank - 2], "the last axis of the first must be as long as the last but one of the second");
  const Integers depth{static_cast<int64_t>(rank - 1)};
  const Tensor sums =
      dot(reshape(operands[0], with_axis(a, rank)), reshape(operands[1], with_axis(b, rank - 2)), depth);
  return reshape(sums, without_axes(sums.shape(), depth));
}

Tensor define_mean(Operands operands, const Node& call) {
  const Tensor& x = operands[0];
  Tensor count = 1.0;
  for (size_t i = 0; i < call.integers.size(); ++i) {
    const int64_t size = x.shape()[axis_at(call, i, x.shape())];
    count = count * (size == kRows ? fact(nodes_of(x), Fact::rows) : Tensor(size));
  }
  return reduce(Op::sum, x, call.integers) / count;
}

/// The shift changes nothing but the range, and so needs no gradient.
Tensor shifted(const Tensor& x, int axis) { return x - stop_gradient(max(x, axis, true)); }

Tensor define_softmax(Operands operands, const Node& call) {
  const auto axis = static_cast<int>(axis_at(call, 0, operands[0].shape()));
  const Tensor weights = exp(shifted(operands[0], axis));
  return weights * (1 / sum(weights, axis, true));
}

Tensor as_real(const Tensor& x) { return cast(x, std::max(x.type(), Type::real)); }

/// What was `picked` by indices along an axis of `size`, with NaN where they were out of range. `shape` puts the
/// indices under the result's axes.
Tensor marked(const Tensor& picked, const Tensor& indices, int64_t size, const Shape& shape) {
  if (node_of(indices).op == Op::constant && size != kRows) {
    for (const double index : node_of(indices).constant->numbers) {
      if (index < 0 || index >= static_cast<double>(size)) refuse("the index {} is not from 0 to {}", index, size - 1);
    }
    return picked;
  }
  const Tensor end = size == kRows ? fact(nodes_of(picked), Fact::rows) : Tensor(size);
  const Tensor within = reshape((indices > -1) & (indices < end), shape);
  return is_real(picked.type()) ? picked + where(within, 0.0, NAN) : picked;
}

}  // namespace

constinit const Composite composites::kMatmul{"matmul", 2, define_matmul};
constinit const Composite composites::kMean{"mean", 1, define_mean};
constinit const Composite composites::kSoftmax{"softmax", 1, define_softmax};

Tensor matmul(const Tensor& a, const Tensor& b) {
  return explained("matmul", {a, b}, [&] {
    need(!a.shape().empty() && !b.shape().empty(), "each needs an axis");
    const Type type = std::max(common_type(Tensors{a, b}), Type::real);
    const bool is_column = b.shape().size() == 1;
    const Tensor product =
        call(composites::kMatmul, {reshape(cast(a, type), padded_to(2, a.shape())),
                                   reshape(cast(b, type), is_column ? with_axis(b.shape(), 1) : b.shape())});
    Integers added;
    if (a.shape().size() == 1) added.push_back(std::ssize(product.shape()) - 2);
    if (is_column) added.push_back(std::ssize(product.shape()) - 1);
    return reshape(product, without_axes(product.shape(), added));
  });
}

Tensor mean(const Tensor& x, const Axes& axes, bool keep_axes) {
  return explained("mean", {x}, [&] {
    const Integers own = axes_in(x.shape(), axes);
    const Tensor result = own.empty() ? as_real(x) : call(composites::kMean, {as_real(x)}, own);
    return keep_axes ? result : reshape(result, without_axes(x.shape(), own));
  });
}

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  return explained("take", {x, indices}, [&] {
    const size_t own = axis_in(x.shape(), axis);
    const Tensor given = placed(nodes_of(x), indices);
    const Tensor picked = take_nearest(x, reshape(given, padded_to(1, given.shape())), own);
    Shape under = padded_to(own + std::max<size_t>(1, given.shape().size()), given.shape());
    under.resize(picked.shape().size(), 1);
    const Tensor result = marked(picked, given, x.shape()[own], under);
    return given.shape().empty() ? reshape(result, without_axes(result.shape(), {static_cast<int64_t>(own)})) : result;
  });
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  return explained("take_along_axis", {x, indices}, [&] {
    const size_t own = axis_in(x.shape(), axis);
    const Tensor picked = apply(Op::gather, {x, indices}, {static_cast<int64_t>(own)});
    return marked(picked, indices, x.shape()[own], indices.shape());
  });
}

Tensor softmax(const Tensor& x, int axis) {
  return explained("softmax", {x}, [&] {
    return call(composites::kSoftmax, {as_real(x)}, {static_cast<int64_t>(axis_in(x.shape(), axis))});
  });
}

Tensor log_softmax(const Tensor& x, int axis) {
  return explained("log_softmax", {x}, [&] {
    const Tensor logits = shifted(as_real(x), axis);
    return logits - log(sum(exp(logits), axis, true));
  });
}

}  // namespace manyfit::graph

manyfit::graph::Tensor manyfit::detail::scatter_add(const graph::Tensor& values, const graph::Tensor& indices, int axis,
                                                    const graph::Shape& shape) {
  return graph::explained("scatter", {values, indices}, [&] {
    const size_t own = graph::axis_in(shape, axis);
    return apply(graph::Op::scatter, {graph::marked(values, indices, shape[own], indices.shape()), indices},
                 graph::with_axis(shape, 0, static_cast<int64_t>(own)));
  });
}
