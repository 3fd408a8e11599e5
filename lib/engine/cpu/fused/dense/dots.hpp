// Sums along the rows, which lie in the lanes. They are taken for a square of lines at a time, so that adding up the
// lanes is one transposition for all of them.
#pragma once

#include "lib/engine/cpu/fused/panels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Calls `add(sums, lane)` for each vector of rows, and returns the totals of the sums.
MANYFIT_INLINE Vec sum_square(int rows, auto add) {
  const unsigned vectors = ceil_div(rows, kLanes);
  Square sums;
  unrolled<kLanes>([&](auto i) { sums[i] = Vec(0); });
#pragma GCC unroll 1
  for (unsigned vector = 0; vector < vectors; ++vector) add(sums, vector * kLanes);
  return row_sums(sums);
}

/// result[line] = the sum of that line, in whole vectors of lines.
[[gnu::noinline]] inline void sum_lines(Panels values, int lines, int rows, float* result) {
  for (int line = 0; line < lines; line += kLanes) {
    sum_square(
        rows,
        [&](Square & sums, int lane) __attribute__((always_inline)) {
          const Vec* own = values.vector(line, lane);
          unrolled<kLanes>([&](auto i) { sums[i] = sums[i] + own[i * kPanelVectors]; });
        })
        .store(result + line);
  }
}

/// result[i, j] = the dot product of line i of `a` and line j of `b`. Each i may spill into the next.
[[gnu::noinline]] inline void dot_lines(Panels a, int a_lines, Panels b, int b_lines, int rows, float* result) {
  for (int shared = 0; shared < a_lines; ++shared, result += b_lines) {
    for (int line = 0; line < b_lines; line += kLanes) {
      sum_square(
          rows,
          [&](Square & sums, int lane) __attribute__((always_inline)) {
            const Vec factor = *a.vector(shared, lane);
            const Vec* own = b.vector(line, lane);
            unrolled<kLanes>([&](auto i) { sums[i] = mul_add(own[i * kPanelVectors], factor, sums[i]); });
          })
          .store(result + line);
    }
  }
}

/// For a layer of very few outputs after a ReLU, where loads and stores are all the cost. In one pass over x, it takes
/// the dot products with the last line of dy and replaces x with its gradient.
template <int Outputs>
[[gnu::noinline]] void dot_and_pass_back(Panels dy, Panels x, int inputs, int rows, const float* weight,
                                         float* result) {
  const auto one_square = [&](int line, const float* own_weight, int stride) __attribute__((always_inline)) {
    sum_square(
        rows,
        [&](Square & sums, int lane) __attribute__((always_inline)) {
          Vec factors[Outputs];
          unrolled<Outputs>([&](auto output) { factors[output] = *dy.vector(output, lane); });
          Vec* own = x.vector(line, lane);
          unrolled<kLanes>([&](auto i) {
            const Vec value = own[i * kPanelVectors];
            sums[i] = mul_add(value, factors[Outputs - 1], sums[i]);
            Vec gradient = Vec(own_weight[i]) * factors[0];
            for (int k = 1; k < Outputs; ++k) gradient = mul_add(Vec(own_weight[k * stride + i]), factors[k], gradient);
            own[i * kPanelVectors] = where_positive(value, gradient);
          });
        })
        .store(result + line);
  };
  float padded[Outputs][kLanes]{};
  const int whole = inputs / kLanes * kLanes;
  for (int k = 0; k < Outputs; ++k) {
    unrolled<kLanes - 1>([&](auto i) { padded[k][i] = weight[k * inputs + smaller(whole + i, inputs - 1)]; });
  }
  for (int line = 0; line < inputs; line += kLanes)
    one_square(line, line < whole ? weight + line : padded[0], line < whole ? inputs : kLanes);
}

}  // namespace manyfit::cpu::MANYFIT_ISA
