// Each activation once, for any number type. On tensors, its value is its definition in a graph; the kernels take its
// slope too. The constants are PyTorch's defaults.
#pragma once

#include "lib/math/choices.hpp"
#include "lib/math/scalar.hpp"

namespace manyfit {

template <class T>
struct Activated {
  T value;
  T slope;
};

namespace activations {

struct Identity {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    return {x, T(1)};
  }
};

struct Relu {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    return {at_least(x, T(0)), select(x > T(0), T(1), T(0))};
  }
};

struct LeakyRelu {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const T slope = select(x > T(0), T(1), T(0.01));
    return {x * slope, slope};
  }
};

struct Tanh {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const T y = tanh(x);
    return {y, mul_add(-y, y, T(1))};
  }
};

struct Sigmoid {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const T y = sigmoid(x);
    return {y, y * (T(1) - y)};
  }
};

/// x times the normal distribution function (Hendrycks and Gimpel 2016).
struct Gelu {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const T below = mul_add(erf(x * T(0.70710678118654752)), T(0.5), T(0.5));
    const T density = exp(x * x * T(-0.5)) * T(0.39894228040143268);
    return {x * below, mul_add(x, density, below)};
  }
};

struct Silu {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const Activated<T> gate = Sigmoid{}(x);
    return {x * gate.value, mul_add(x, gate.slope, gate.value)};
  }
};

/// Klambauer et al. 2017.
struct Selu {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const T scale(1.0507009873554805);
    const T floor(1.0507009873554805 * 1.6732632423543772);
    const T curve = floor * exp(select(x > T(0), T(0), x));
    return {select(x > T(0), scale * x, curve - floor), select(x > T(0), scale, curve)};
  }
};

/// x tanh(softplus x) (Misra 2019). With e = exp x and n = e (e + 2) the gate is n / (n + 2): one exponential in all.
struct Mish {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const T tame = at_most(x, T(20));  // beyond this the gate is 1 to the last bit, and n would soon overflow
    const T e = exp(tame);
    const T n = e * (e + T(2));
    const T inverse = T(1) / (n + T(2));
    const T gate = with_slope_of(n * inverse, T(-2) * inverse);  // they differ by 1, and this slope does not cancel
    return {x * gate, mul_add(T(4) * tame * inverse, (n - e) * inverse, gate)};
  }
};

struct Sine {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    return {sin(x), cos(x)};
  }
};

/// Nearly the identity around 0, and never beyond 3 in size (Holzmüller et al. 2024).
struct SmoothClip {
  template <class T>
  MANYFIT_INLINE Activated<T> operator()(T x) const {
    const T tame = at_most(at_least(x, T(-1e6)), T(1e6));
    const T shrink = T(1) / sqrt(mul_add(tame * T(1.0 / 9), tame, T(1)));
    return {tame * shrink, shrink * shrink * shrink};
  }
};

}  // namespace activations

/// Calls `use` with the formula of `activation`, so that the choice is made once for a whole loop.
template <class Use>
MANYFIT_INLINE void with_activation(Activation activation, Use&& use) {
  switch (activation) {
    case Activation::identity: return use(activations::Identity{});
    case Activation::relu: return use(activations::Relu{});
    case Activation::leaky_relu: return use(activations::LeakyRelu{});
    case Activation::tanh: return use(activations::Tanh{});
    case Activation::sigmoid: return use(activations::Sigmoid{});
    case Activation::gelu: return use(activations::Gelu{});
    case Activation::silu: return use(activations::Silu{});
    case Activation::selu: return use(activations::Selu{});
    case Activation::mish: return use(activations::Mish{});
    case Activation::sine: return use(activations::Sine{});
    case Activation::smooth_clip: return use(activations::SmoothClip{});
  }
}

}  // namespace manyfit
