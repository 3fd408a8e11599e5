// Each loss once, for one row of a batch, or for as many rows as a SIMD type has lanes.
#pragma once

#include <cstddef>

#include "lib/math/choices.hpp"
#include "lib/math/scalar.hpp"

namespace manyfit {

/// One row's numbers, however an engine lays its batch out.
template <class T>
struct Strided {
  T* first;
  ptrdiff_t stride = 1;

  MANYFIT_INLINE T& operator[](int i) const { return first[i * stride]; }
};

// A loss returns the row's value, and replaces each output with `weight` times the derivative by that output.

/// The mean over outputs of (output - target)^2.
template <class T, class Targets>
MANYFIT_INLINE T mean_squared_error(Strided<T> output, int outputs, Targets target, T weight) {
  const T share = T(1) / T(outputs);
  T sum(0);
  for (int i = 0; i < outputs; ++i) {
    const T error = output[i] - T(target[i]);
    sum = mul_add(error, error, sum);
    output[i] = error * (T(2) * share * weight);
  }
  return sum * share;
}

/// -log softmax(output)[class], where the one target is the class's number.
template <class T, class Targets>
MANYFIT_INLINE T cross_entropy(Strided<T> output, int outputs, Targets target, T weight) {
  const T label(target[0]);
  T largest = output[0];
  for (int i = 1; i < outputs; ++i) largest = at_least(output[i], largest);
  T sum(0);
  T of_label(0);
  for (int i = 0; i < outputs; ++i) {
    const T shifted = output[i] - largest;
    of_label = select(label == T(i), shifted, of_label);
    output[i] = exp(shifted);
    sum = sum + output[i];
  }
  const T scale = weight / sum;
  for (int i = 0; i < outputs; ++i) output[i] = mul_add(output[i], scale, select(label == T(i), -weight, T(0)));
  return log(sum) - of_label;
}

template <class T, class Targets>
MANYFIT_INLINE T loss_and_gradient(Loss loss, Strided<T> output, int outputs, Targets target, T weight) {
  return loss == Loss::mse ? mean_squared_error(output, outputs, target, weight)
                           : cross_entropy(output, outputs, target, weight);
}

}  // namespace manyfit
