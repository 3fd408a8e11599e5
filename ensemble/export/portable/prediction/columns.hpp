// Operations on tensors of [rows, width], which is what a row's cells, forecasts and results all are.
#pragma once

#include <functional>

#include "lib/graph/elementwise.hpp"

namespace manyfit::portable {

using graph::Tensor;
using graph::Type;

// Only the exports have these two, and each format writes them in its own way.

/// (x, keys, answers, otherwise): the integer that goes with the key equal to x. All but x are constants, and the keys
/// rise.
inline constexpr graph::Composite kFind{"find", 4};
/// (x), which is a member's own, summed over the members of its stack.
inline constexpr graph::Composite kSumOverMembers{"sum_over_members", 1};

Tensor find(const Tensor& x, graph::Constant keys, std::vector<double> answers, double otherwise);
Tensor sum_over_members(const Tensor& x);

inline size_t width_of(const Tensor& x) { return x.shape().back(); }

/// A list in the graph of `beside`. In float64, it takes the type of the real tensor that it meets.
Tensor constants(const Tensor& beside, std::vector<double> numbers, Type type = Type::float64);
Tensor constants(const Tensor& beside, size_t count, const std::function<double(size_t)>& of,
                 Type type = Type::float64);

Tensor is_nan(const Tensor& x);

Tensor columns(const Tensor& x, size_t first, size_t count);
/// The columns at these places, in this order.
Tensor pick(const Tensor& x, const std::vector<size_t>& places);
Tensor pick(const Tensor& x, size_t count, const std::function<size_t(size_t)>& place_of);
inline Tensor join(const graph::Tensors& parts) { return concatenate(parts, 1); }

/// [rows, runs, run]: each run of so many neighbours apart.
Tensor in_runs(const Tensor& x, size_t run);
Tensor flattened(const Tensor& x);
/// Along the last axis of such runs.
Tensor argmax(const Tensor& runs);
Tensor sorted(const Tensor& runs);

}  // namespace manyfit::portable
