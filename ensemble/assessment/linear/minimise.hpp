// Limited-memory BFGS (Liu and Nocedal 1989), for a smooth convex function that is never negative.
#pragma once

#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace manyfit::linear {

using Vector = std::vector<double>;

inline double dot(const double* a, const double* b, size_t count) {
  return std::transform_reduce(a, a + count, b, 0.0);
}

inline void add_multiple(double* __restrict to, double factor, const double* __restrict from, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

/// How many of its last steps it remembers, as two vectors each.
constexpr size_t kSteps = 8;

/// Returns the value at `point`, and fills in the gradient.
using Function = std::function<double(const Vector& point, Vector& gradient)>;
/// Multiplies a vector by a guess at the inverse of the Hessian.
using Preconditioner = std::function<void(Vector&)>;

/// Moves `point` to the minimum, until several steps together lower the value by less than the fraction `tolerance`, or
/// the next one promises far less. Returns false if it did not get there.
bool minimise(const Function& function, const Preconditioner& precondition, double tolerance, Vector& point);

}  // namespace manyfit::linear
