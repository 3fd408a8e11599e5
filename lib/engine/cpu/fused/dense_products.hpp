// The three products of a dense layer, a tile at a time. W is [outputs, inputs], exactly as it is saved.
#pragma once

#include "lib/engine/cpu/fused/activate.hpp"
#include "lib/engine/cpu/fused/gradient_sink.hpp"
#include "lib/engine/cpu/fused/tiles.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// y = activation(W x + b). Lines are outputs, and lanes are rows.
struct ForwardProduct {
  const float* weight;
  const float* bias;
  int inputs;
  Panels x;
  Outputs y;
  Activator activator;

  template <int Lines>
  MANYFIT_INLINE void start_strip(int /*line*/) {}

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int lane) const {
    Tile<Lines, Vectors> tile;
    tile.each([&](int i, int /*v*/, Vec& sum) { sum = Vec(bias[line + i]); });
    tile.add(weight + static_cast<size_t>(line) * inputs, inputs, 1, x.at(0, lane), inputs);
    Vec* values = y.values.vector(line, lane);
    if (y.kind == Outputs::Kind::rectified) {
      tile.each([&](int i, int v, Vec sum) { values[i * kPanelVectors + v] = activations::Relu{}(sum).value; });
    } else {
      tile.each([&](int i, int v, Vec sum) { values[i * kPanelVectors + v] = sum; });
      if (y.kind == Outputs::Kind::general) activator.finish(y, line, Lines, lane, Vectors);
    }
  }
};

/// dx = slope * (W' dy), written over x. Lines are inputs, and lanes are rows.
struct InputGradientProduct {
  const float* weight;
  int inputs;
  int outputs;
  Panels dy;
  Outputs x;
  float* packed;  ///< room for a strip of W', or none to read W in place

  /// A strip of W' has a few numbers in each row of W. Where the rows are long, that is too many cache lines to keep.
  template <int Lines>
  MANYFIT_INLINE void start_strip(int line) {
    if (packed == nullptr) return;
    for (int k = 0; k < outputs; ++k) {
      __builtin_memcpy(packed + k * Lines, weight + static_cast<size_t>(k) * inputs + line, Lines * sizeof(float));
    }
  }

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int lane) const {
    Tile<Lines, Vectors> tile;
    tile.each([](int /*i*/, int /*v*/, Vec& sum) { sum = Vec(0); });
    tile.add(packed != nullptr ? packed : weight + line, 1, packed != nullptr ? Lines : inputs, dy.at(0, lane),
             outputs);
    Vec* values = x.values.vector(line, lane);
    if (x.kind == Outputs::Kind::rectified) {
      tile.each([&](int i, int v, Vec sum) {
        values[i * kPanelVectors + v] = select(values[i * kPanelVectors + v] > Vec(0), sum, Vec(0));
      });
    } else if (x.kind == Outputs::Kind::general) {
      const Vec* slopes = x.slopes.vector(line, lane);
      tile.each([&](int i, int v, Vec sum) { values[i * kPanelVectors + v] = sum * slopes[i * kPanelVectors + v]; });
    } else {
      tile.each([&](int i, int v, Vec sum) { values[i * kPanelVectors + v] = sum; });
    }
  }
};

/// dW = dy x'. Lines are outputs, and lanes are inputs.
///
/// The result is unpadded, so that the optimizer can take it as one run. A line's last vector may spill into the next
/// line, which is mended in passing: the ragged panel is computed first, and lines are stored in order.
struct WeightGradientProduct {
  Panels dy;
  Panels x_turned;  ///< a line for each row
  int rows;
  int inputs;
  float* result;
  int first_line;             ///< the one at the start of `result`
  const GradientSink* ahead;  ///< whose parameters to prefetch, or none
  size_t offset;              ///< of W among the parameters

  template <int Lines>
  MANYFIT_INLINE void start_strip(int /*line*/) {}

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int lane) const {
    if (ahead != nullptr) {
      const size_t first = offset + static_cast<size_t>(line) * inputs + static_cast<size_t>(lane) * Lines;
      for (int i = 0; i < Lines * kPanel; i += 16) ahead->prefetch(first + i);
    }
    Tile<Lines, Vectors> tile;
    tile.each([](int /*i*/, int /*v*/, Vec& sum) { sum = Vec(0); });
    const float* left = dy.at(line, 0);
    const float* right = x_turned.at(0, lane);
    int left_to_do = rows;
    for (; left_to_do >= kPanel; left_to_do -= kPanel, left += dy.stride, right += kPanel * kPanel) {
      tile.add(left, kPanel, 1, right, kPanel);
    }
    tile.add(left, kPanel, 1, right, left_to_do);
    float* to = result + static_cast<size_t>(line - first_line) * inputs + lane;
    tile.each([&, stride = inputs](int i, int v, Vec sum) { sum.store(to + i * stride + v * kLanes); });
  }
};

/// result[line] = the sum over the rows of term(values(line, rows), first row), in whole vectors of lines.
MANYFIT_INLINE void sum_over_rows(Panels values, int lines, int rows, float* result, auto term) {
  for (int line = 0; line < lines; line += kLanes) {
    Square sums;
    unrolled<kLanes>([&](auto i) { sums[i] = Vec(0); });
    for (int lane = 0; lane < rows; lane += kLanes) {
      const Vec* vectors = values.vector(line, lane);
      unrolled<kLanes>([&](auto i) { sums[i] = term(vectors[i * kPanelVectors], lane, sums[i]); });
    }
    row_sums(sums).store(result + line);
  }
}

}  // namespace manyfit::cpu::MANYFIT_ISA
