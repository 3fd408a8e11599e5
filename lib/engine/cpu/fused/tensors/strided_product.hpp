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

/// Terms of a sum that lie evenly apart, from these offsets in the two factors.
struct Run {
  int64_t left, right;
  int length;
};

/// result(line, lane) = the sum over k of left(line, k) * right(k, lane). It reads whole vectors, and writes no more
/// than `lanes`.
struct StridedProduct {
  static constexpr int kNarrowLines = 8;
  static constexpr bool kSpills = false;

  const float* left = nullptr;
  int64_t line_stride;
  int64_t depth_stride;
  Sheet right;
  const Run* runs;
  int count = 0;  ///< of those
  Sheet result{};
  int lanes = 0;
  bool adds = false;

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int panel) const {
    tile<Lines, Vectors>(line, panel, line_stride, depth_stride, right.line_stride);
  }

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int panel, int64_t left_line, int64_t left_depth, int64_t right_depth) const {
    Tile<Lines, Vectors> tile;
    tile.clear();
    for (const Run* run = runs; run != runs + count; ++run) {
      const float* own = left + line * left_line + run->left;
      Sheet factors = right.from(0, panel);
      factors.first += run->right;
#pragma GCC unroll 2
      for (int k = run->length; k > 0; --k, own += left_depth, factors.first += right_depth) {
        Vec row[Vectors];
        unrolled<Vectors>([&](auto v) { row[v] = Vec::load(factors.at(0, v)); });
        tile.each([&](int i, int v, Vec& sum) { sum = mul_add(Vec(own[i * left_line]), row[v], sum); });
      }
    }
    const Sheet sums = result.from(line, panel);
    const int last = lanes - panel * kPanel - (Vectors - 1) * kLanes;
    // A load that follows the store of a ragged line would wait for it, so all loads go first unless lines overlap.
    const bool adds_late = adds && result.line_stride < lanes;
    if (adds && !adds_late) tile.each([&](int i, int v, Vec& sum) { sum = sum + Vec::load(sums.at(i, v)); });
    tile.each([&](int i, int v, Vec sum) __attribute__((always_inline)) {
      if (adds_late) sum = sum + Vec::load(sums.at(i, v));
      v + 1 < Vectors ? sum.store(sums.at(i, v)) : store_some(sum, sums.at(i, v), last);
    });
  }

  /// For the usual gradient by weights, whose factors both lie in panels. Known strides spare the address registers.
  struct InPanels {
    static constexpr int kNarrowLines = kNarrowTileLines;
    static constexpr bool kSpills = false;

    const StridedProduct& product;

    template <int Lines, int Vectors>
    MANYFIT_INLINE void tile(int line, int panel) const {
      product.tile<Lines, Vectors>(line, panel, kPanel, 1, kPanel);
    }
  };

  [[gnu::noinline]] void run(int64_t lines) const {
    const Range all{0, static_cast<int>(lines)};
    if (lines > 1 && line_stride == kPanel && depth_stride == 1 && right.line_stride == kPanel)
      return cover(InPanels{*this}, all, lanes);
    if (lines > 1) return cover(*this, all, lanes);
    // A lone line waits for its right factor, which a wide tile reads in the order of memory.
    constexpr int kWide = 8;
    const int vectors = ceil_div(lanes, kLanes);
    for (int done = 0; done < vectors; done += kWide) {
      with_count<kWide>(
          smaller(vectors - done, kWide), [&](auto width) __attribute__((always_inline)) {
            tile<1, width>(0, done / kPanelVectors);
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
