#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// The widest of their types. A constant in float64 does not widen a real tensor, as a plain number would not.
Type common_type(Operands operands);

// The names that the formulas of lib/math use, so that they run on tensors too.

inline Tensor select(const Tensor& condition, const Tensor& yes, const Tensor& no) { return where(condition, yes, no); }
inline Tensor mul_add(const Tensor& a, const Tensor& b, const Tensor& c) { return a * b + c; }
inline Tensor at_least(const Tensor& x, const Tensor& floor) { return maximum(x, floor); }
inline Tensor at_most(const Tensor& x, const Tensor& ceiling) { return minimum(x, ceiling); }
inline Tensor with_slope_of(const Tensor& value, const Tensor& x) {
  return stop_gradient(value) + (x - stop_gradient(x));
}

}  // namespace manyfit::graph
