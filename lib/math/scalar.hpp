// The operations that formulas are written in, for float and double. A SIMD type brings its own, found by argument.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "lib/core/portable.hpp"

namespace manyfit {

using std::cos;
using std::erf;
using std::exp;
using std::floor;
using std::log;
using std::nearbyint;
using std::pow;
using std::sin;
using std::sqrt;
using std::tanh;

constexpr double kPi = 3.14159265358979323846;  // NOLINT(modernize-use-std-numbers): device code reads it too

/// One row's numbers, however an engine lays its batch out.
template <class T>
struct Strided {
  T* first;
  ptrdiff_t stride = 1;

  MANYFIT_INLINE T& operator[](int i) const { return first[i * stride]; }
};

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

// A table has `stride` numbers for each entry, and `entry` is a whole number in range.

template <std::floating_point T>
MANYFIT_INLINE T fetch(const T* table, int stride, T entry) {
  return table[static_cast<ptrdiff_t>(entry) * stride];
}

/// Entry 0 is left as it is.
template <std::floating_point T>
MANYFIT_INLINE void add_to(T* table, int stride, T entry, T value) {
  if (entry > 0) table[static_cast<ptrdiff_t>(entry) * stride] += value;
}

/// Which of `count` entries an index stands for: the nearest, or the first if it is NaN.
template <std::floating_point T>
MANYFIT_INLINE int64_t entry_of(T index, int64_t count) {
  return index > 0 ? (index < static_cast<T>(count) ? static_cast<int64_t>(index) : count - 1) : 0;
}

template <class T>
MANYFIT_INLINE T sigmoid(T x) {
  return T(1) / (T(1) + exp(-x));
}

/// `value`, which a graph differentiates as if it were x.
template <class T>
MANYFIT_INLINE T with_slope_of(T value, T /*x*/) {
  return value;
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
