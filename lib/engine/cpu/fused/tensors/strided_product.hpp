// The two loops that every product with a flat operand ends in: register tiles, and dot products.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// A matrix whose lanes are neighbours, in panels or flat. Its strides are in floats.
struct Sheet {
  float* first;
  int64_t line_stride;
  int64_t panel_stride = kPanel;

  MANYFIT_INLINE static Sheet of(Panels panels) { return {panels.data, kPanel, static_cast<int64_t>(panels.stride)}; }
  MANYFIT_INLINE float* at(int64_t line, int vector) const {
    return first + line * line_stride + vector / kPanelVectors * panel_stride + vector % kPanelVectors * kLanes;
  }
  MANYFIT_INLINE Sheet from(int64_t line, int panel) const {
    return {first + line * line_stride + panel * panel_stride, line_stride, panel_stride};
  }
};

/// result(line, lane) = the sum over k of left(line, k) * right(k, lane). It reads whole vectors, and writes no more
/// than `lanes`.
struct StridedProduct {
  static constexpr int kNarrowLines = 8;
  static constexpr bool kSpills = false;

  const float* left;
  int64_t line_stride;
  int64_t depth_stride;
  Sheet right;
  int depth;
  /// For a left factor whose k lies in the lanes: from one panel to the next.
  size_t panel_stride = 0;
  Sheet result{};
  int lanes = 0;
  bool adds = false;

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int panel) const {
    Tile<Lines, Vectors> tile;
    tile.clear();
    const Sheet sums = result.from(line, panel);
    Sheet factors = right.from(0, panel);
    const int run = panel_stride > 0 ? kPanel : depth;
    const float* first = left + line * line_stride;
    for (int done = 0; done < depth; done += run, first += panel_stride) {
      const float* own = first;
      for (int k = smaller(run, depth - done); k > 0; --k, own += depth_stride, factors = factors.from(1, 0)) {
        Vec row[Vectors];
        unrolled<Vectors>([&](auto v) { row[v] = Vec::load(factors.at(0, v)); });
        tile.each([&](int i, int v, Vec& sum) { sum = mul_add(Vec(own[i * line_stride]), row[v], sum); });
      }
    }
    if (adds) tile.each([&](int i, int v, Vec& sum) { sum = sum + Vec::load(sums.at(i, v)); });
    const int last = lanes - panel * kPanel - (Vectors - 1) * kLanes;
    tile.each([&](int i, int v, Vec sum) __attribute__((always_inline)) {
      v + 1 < Vectors ? sum.store(sums.at(i, v)) : store_some(sum, sums.at(i, v), last);
    });
  }

  [[gnu::noinline]] void run(int64_t lines) const {
    if (lines > 1) return cover(*this, {0, static_cast<int>(lines)}, lanes);
    // A lone line waits for its right factor, which a wide tile reads in the order of memory.
    constexpr int kWide = 8;
    const int vectors = ceil_div(lanes, kLanes);
    for (int done = 0; done < vectors; done += kWide) {
      with_count<kWide>(
          smaller(vectors - done, kWide), [&](auto count) __attribute__((always_inline)) {
            tile<1, count>(0, done / kPanelVectors);
          });
    }
  }
};

/// Lane i of the result is the dot product of `vector` and line i of `matrix`, of which there are `lines`, from 1 to
/// kLanes. The last vector reaches back, so there must be a whole one before the end.
[[gnu::noinline]] inline Vec dot_with_lines(const float* vector, const float* matrix, int64_t stride, int lines,
                                            int depth) {
  constexpr int kAtOnce = 4;
  const int last = depth - kLanes;
  const Mask repeated = first_lanes(ceil_div(depth, kLanes) * kLanes - depth);
  Square sums;
  unrolled<kLanes>([&](auto i) { sums[i] = Vec(0); });
  unrolled<kLanes / kAtOnce>([&](auto group) __attribute__((always_inline)) {
    if (group * kAtOnce >= lines) return;
    const float* own[kAtOnce];
    unrolled<kAtOnce>([&](auto i) { own[i] = matrix + smaller(group * kAtOnce + i, lines - 1) * stride; });
    Vec* sum = sums + group * kAtOnce;
    for (int k = 0; k < last; k += kLanes) {
      unrolled<kAtOnce>([&](auto i) { sum[i] = mul_add(Vec::load(vector + k), Vec::load(own[i] + k), sum[i]); });
    }
    unrolled<kAtOnce>([&](auto i) {
      sum[i] = select(repeated, sum[i], mul_add(Vec::load(vector + last), Vec::load(own[i] + last), sum[i]));
    });
  });
  return row_sums(sums);
}

}  // namespace manyfit::cpu::MANYFIT_ISA
