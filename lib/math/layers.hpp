// The fast kernels of the layers that are not matrix products: for one row, or for as many rows as a SIMD type has
// lanes. lib/nn/layers.cpp has the definitions, to which the tests hold them.
//
// A layer's work on a row falls into `groups()` that touch different inputs and outputs:
//
//     forward(group, x, y)            writes the group's outputs
//     backward(group, x, dy, dx)      writes the gradient by its inputs; dx may be x
//
// Its parameters are [kTerms, units()], and `add_gradient(unit, x, dy, sums)` adds the row's part of one unit's
// gradient. `P` is the parameters' number type, and `T` the rows'.
#pragma once

#include "lib/math/scalar.hpp"

namespace manyfit::layers {

/// y = (1 + gain w) x + b. It starts as the identity, and weight decay pulls it back there. With Adam, `gain`
/// multiplies the learning rate of w.
template <class P>
struct Scale {
  static constexpr int kTerms = 2;

  const P* parameters;
  int width;
  P gain;

  MANYFIT_INLINE int groups() const { return width; }
  MANYFIT_INLINE int units() const { return width; }
  MANYFIT_INLINE P factor(int i) const { return mul_add(gain, parameters[i], P(1)); }

  template <class T>
  MANYFIT_INLINE void forward(int i, Strided<T> x, Strided<T> y) const {
    y[i] = mul_add(x[i], T(factor(i)), T(parameters[width + i]));
  }
  template <class T>
  MANYFIT_INLINE void backward(int i, Strided<T> /*x*/, Strided<T> dy, Strided<T> dx) const {
    dx[i] = dy[i] * T(factor(i));
  }
  template <class T>
  MANYFIT_INLINE void add_gradient(int i, Strided<T> x, Strided<T> dy, T* sums) const {
    sums[0] = mul_add(dy[i] * T(gain), x[i], sums[0]);
    sums[1] = sums[1] + dy[i];
  }
};

/// Gives a row mean 0 and variance 1 (Ba et al. 2016). With a Scale after it, it computes what PyTorch's LayerNorm
/// does, but weight decay pulls that gain to one, and not to zero.
struct Norm {
  static constexpr int kTerms = 0;

  int width;

  MANYFIT_INLINE static int groups() { return 1; }

  template <class T>
  MANYFIT_INLINE void forward(int /*group*/, Strided<T> x, Strided<T> y) const {
    const Standardizer<T> standard(x, width);
    for (int i = 0; i < width; ++i) y[i] = standard(x[i]);
  }
  template <class T>
  MANYFIT_INLINE void backward(int /*group*/, Strided<T> x, Strided<T> dy, Strided<T> dx) const {
    const Standardizer<T> standard(x, width);
    T along_ones(0);
    T along_y(0);
    for (int i = 0; i < width; ++i) {
      along_ones = along_ones + dy[i];
      along_y = mul_add(dy[i], standard(x[i]), along_y);
    }
    const T fraction = T(1) / T(width);
    for (int i = 0; i < width; ++i)
      dx[i] = (dy[i] - mul_add(standard(x[i]), along_y, along_ones) * fraction) * standard.factor;
  }

 private:
  template <class T>
  struct Standardizer {
    T mean{T(0)};
    T factor{T(0)};

    MANYFIT_INLINE Standardizer(Strided<T> x, int width) {
      for (int i = 0; i < width; ++i) mean = mean + x[i];
      mean = mean / T(width);
      T squares(0);
      for (int i = 0; i < width; ++i) squares = mul_add(x[i] - mean, x[i] - mean, squares);
      factor = T(1) / sqrt(squares / T(width) + T(1e-5));
    }
    MANYFIT_INLINE T operator()(T x) const { return (x - mean) * factor; }
  };
};

/// An angle in whole turns. Those reduce exactly, which leaves two short polynomials: least-squares fits over one turn,
/// good to 1e-7 before rounding.
template <class T>
class Angle {
 public:
  MANYFIT_INLINE explicit Angle(T turns) : rest_(turns - nearbyint(turns)), square_(rest_ * rest_) {}

  MANYFIT_INLINE T cosine() const {
    return series(0.9999999890563526, -19.739204498556916, 64.93911741205514, -85.4501386123331, 60.16762307757741,
                  -25.967568454581937, 6.5286133699144875);
  }
  MANYFIT_INLINE T sine() const {
    return rest_ * series(6.283182792843451, -41.34141933301587, 81.59613740879071, -76.57967400036654,
                          41.203682075215404, -12.268761447503188);
  }

 private:
  template <class... Higher>
  MANYFIT_INLINE T series(double lowest, Higher... higher) const {
    if constexpr (sizeof...(higher) == 0) {
      return T(lowest);
    } else {
      return mul_add(series(higher...), square_, T(lowest));
    }
  }

  T rest_;
  T square_;
};

constexpr int kPeriodicOutputs = 3;

/// The periodic embedding of Holzmüller et al. 2024. All inputs pass, and each of the first `numbers` adds three
/// outputs: mixtures of its own `waves` cosines, cos 2 pi (frequency x + phase).
template <class P>
struct Periodic {
  static constexpr int kTerms = 2 + kPeriodicOutputs;  ///< frequency, phase, and the part in each output

  const P* parameters;
  int inputs;
  int numbers;
  int waves;

  MANYFIT_INLINE int groups() const { return inputs; }
  MANYFIT_INLINE int units() const { return numbers * waves; }

  template <class T>
  MANYFIT_INLINE void forward(int i, Strided<T> x, Strided<T> y) const {
    const T value = y[i] = x[i];
    if (i >= numbers) return;
    T mixed[kPeriodicOutputs]{T(0), T(0), T(0)};
    for (int unit = i * waves; unit < (i + 1) * waves; ++unit) {
      const T wave = angle(unit, value).cosine();
      for (int k = 0; k < kPeriodicOutputs; ++k) mixed[k] = mul_add(wave, T(term(2 + k, unit)), mixed[k]);
    }
    for (int k = 0; k < kPeriodicOutputs; ++k) y[output(i, k)] = mixed[k];
  }
  template <class T>
  MANYFIT_INLINE void backward(int i, Strided<T> x, Strided<T> dy, Strided<T> dx) const {
    T sum = dy[i];
    for (int unit = i * waves; i < numbers && unit < (i + 1) * waves; ++unit) {
      sum = mul_add(by_phase(i, unit, angle(unit, x[i]), dy), T(term(0, unit)), sum);
    }
    dx[i] = sum;
  }
  template <class T>
  MANYFIT_INLINE void add_gradient(int unit, Strided<T> x, Strided<T> dy, T* sums) const {
    const int i = unit / waves;
    const Angle<T> own = angle(unit, x[i]);
    const T slope = by_phase(i, unit, own, dy);
    const T wave = own.cosine();
    sums[0] = mul_add(slope, x[i], sums[0]);
    sums[1] = sums[1] + slope;
    for (int k = 0; k < kPeriodicOutputs; ++k) sums[2 + k] = mul_add(wave, dy[output(i, k)], sums[2 + k]);
  }

 private:
  MANYFIT_INLINE P term(int index, int unit) const { return parameters[index * units() + unit]; }
  MANYFIT_INLINE int output(int i, int k) const { return inputs + i * kPeriodicOutputs + k; }

  template <class T>
  MANYFIT_INLINE Angle<T> angle(int unit, T x) const {
    return Angle<T>(mul_add(x, T(term(0, unit)), T(term(1, unit))));
  }
  template <class T>
  MANYFIT_INLINE T by_phase(int i, int unit, const Angle<T>& own, Strided<T> dy) const {
    T by_wave(0);
    for (int k = 0; k < kPeriodicOutputs; ++k) by_wave = mul_add(dy[output(i, k)], T(term(2 + k, unit)), by_wave);
    return by_wave * own.sine() * T(-2 * kPi);
  }
};

/// Category embeddings. The first `passed` inputs pass, and each of the `codes` others names one of the table's
/// `entries`, whose `width` numbers take its place. Entry 0 is for what is not known, and never learns.
///
/// A row touches few parameters, so `scatter_gradient` stands in for add_gradient. Units touch different parameters as
/// long as no two inputs use the same entry.
template <class P>
struct Lookup {
  static constexpr int kTerms = 0;

  const P* table;
  int passed;
  int codes;
  int entries;
  int width;

  MANYFIT_INLINE int groups() const { return passed + codes; }
  MANYFIT_INLINE int units() const { return codes * width; }

  template <class T>
  MANYFIT_INLINE void forward(int i, Strided<T> x, Strided<T> y) const {
    if (i < passed) y[i] = x[i];
    for (int k = 0; i >= passed && k < width; ++k)
      y[passed + (i - passed) * width + k] = fetch(table + k, width, entry(x[i]));
  }
  template <class T>
  MANYFIT_INLINE void backward(int i, Strided<T> /*x*/, Strided<T> dy, Strided<T> dx) const {
    dx[i] = i < passed ? dy[i] : T(0);
  }
  template <class T>
  MANYFIT_INLINE void scatter_gradient(int unit, Strided<T> x, Strided<T> dy, P* gradient) const {
    add_to(gradient + unit % width, width, entry(x[passed + unit / width]), dy[passed + unit]);
  }
  template <class T>
  MANYFIT_INLINE T entry(T code) const {
    return select(code > T(0), select(code < T(entries), code, T(0)), T(0));
  }
};

}  // namespace manyfit::layers
