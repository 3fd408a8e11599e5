// Functions for vectors of floats, in few instructions and without branches.
#pragma once

#include "lib/math/scalar.hpp"

namespace manyfit::approximations {

/// The terms go from the highest power down.
template <class T>
MANYFIT_INLINE T polynomial(const T& x, float highest, auto... lower) {
  T sum(highest);
  ((sum = mul_add(sum, x, T(lower))), ...);
  return sum;
}

template <class T>
MANYFIT_INLINE T within(const T& x, float limit) {
  return at_most(at_least(x, T(-limit)), T(limit));
}

/// Eigen's quotient of polynomials, good to 4e-7.
template <class T>
MANYFIT_INLINE T tanh(T x) {
  x = within(x, 9);
  const T square = x * x;
  const T above = polynomial(square, 1.394553628e-8F, 2.102733560e-5F, 3.520756727e-3F, 1.340216100e-1F);
  const T below = polynomial(square, 8.015776984e-7F, 3.326951409e-4F, 2.597254514e-2F, 4.673548340e-1F, 1.0F);
  return within(mul_add(above * square, x, x) / below, 1);
}

template <class T>
MANYFIT_INLINE T pow(const T& base, const T& exponent) {
  const T size = exp(exponent * log(select(base < T(0), -base, base)));
  const T half = exponent * T(0.5F);
  const T of_negative =
      select(floor(half) == half, size, select(floor(exponent) == exponent, -size, T(__builtin_nanf(""))));
  return select(exponent == T(0), T(1), select(base < T(0), of_negative, size));
}

}  // namespace manyfit::approximations
