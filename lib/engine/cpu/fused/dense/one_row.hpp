// A dense layer's forward pass for a single row, as a service asks for it. Tiles would fill one lane of each vector.
// Here the outputs lie in the lanes, and W is transposed a square at a time. Each sum keeps its order, and so its bits.
#pragma once

#include "lib/engine/cpu/fused/dense/dense_products.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class OneRow {
 public:
  MANYFIT_INLINE static bool takes(const LayerKernel& layer) {
    return layer.inputs >= kLanes && layer.outputs >= kLines;
  }

  /// Every lane of the result's first vector gets the row.
  [[gnu::noinline]] static void forward(const ForwardProduct& product, int outputs) {
    for (int next = 0; next < outputs; next += kLines) some_lines(product, smaller(next, outputs - kLines));
    if (product.y.kind == Outputs::Kind::general) product.activator->finish(product.y, 0, outputs, 0, 1);
  }

 private:
  /// Several narrow vectors at once, so that none waits for its last addition.
  static constexpr int kLines = 16;
  static constexpr int kVectors = kLines / kLanes;

  MANYFIT_INLINE static void some_lines(const ForwardProduct& product, int line) {
    const size_t inputs = product.inputs;
    Vec sums[kVectors];
    unrolled<kVectors>([&](auto v) { sums[v] = Vec::load(product.bias + line + v * kLanes); });
    const auto add_square = [&](size_t column, int first) __attribute__((always_inline)) {
      const float* x = product.x.at(static_cast<int>(column), 0);
      unrolled<kVectors>([&](auto v) __attribute__((always_inline)) {
        const float* weight = product.weight + (line + v * kLanes) * inputs + column;
        Square square;
        unrolled<kLanes>([&](auto i) { square[i] = Vec::load(weight + i * inputs); });
        transpose(square);
        unrolled<kLanes>([&](auto k) {
          if (k >= first) sums[v] = mul_add(square[k], Vec(x[k * kPanel]), sums[v]);
        });
      });
    };
    size_t column = 0;
    for (; column + kLanes <= inputs; column += kLanes) add_square(column, 0);
    if (column < inputs) add_square(inputs - kLanes, static_cast<int>(column + kLanes - inputs));

    const bool rectified = product.y.kind == Outputs::Kind::rectified;
    float values[kLines];
    unrolled<kVectors>(
        [&](auto v) { (rectified ? activations::Relu{}(sums[v]).value : sums[v]).store(values + v * kLanes); });
    for (int i = 0; i < kLines; ++i) *product.y.values.vector(line + i, 0) = Vec(values[i]);
  }
};

}  // namespace manyfit::cpu::MANYFIT_ISA
