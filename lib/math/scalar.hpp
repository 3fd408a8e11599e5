// The operations that formulas are written in, for float and double. A SIMD type brings its own, found by argument.
#pragma once

#include <cmath>
#include <concepts>

#include "lib/core/portable.hpp"

namespace manyfit {

using std::cos;
using std::erf;
using std::exp;
using std::log;
using std::sin;
using std::sqrt;
using std::tanh;

template <std::floating_point T>
MANYFIT_INLINE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

/// a * b + c, rounded once where the hardware can.
template <std::floating_point T>
MANYFIT_INLINE T mul_add(T a, T b, T c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__CUDA_ARCH__)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

// Both keep a NaN in x, so that a failed member stays visible.

template <class T>
MANYFIT_INLINE T at_least(T x, T floor) {
  return select(floor > x, floor, x);
}

template <class T>
MANYFIT_INLINE T at_most(T x, T ceiling) {
  return select(ceiling < x, ceiling, x);
}

}  // namespace manyfit
