// The register tile that all three products of a dense layer are made of, and the loops that cover a product with it.
//
// Every element of a product is summed in the order of its depth, whichever tile, part or thread it falls to. That is
// why a member's result does not depend on how its work is shared out.
#pragma once

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/panels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

constexpr int kTileLines = kRegisters == 32 ? 8 : 6;

template <int Lines, int Vectors>
struct Tile {
  Vec sums[Lines][Vectors];

  /// Calls `body(line, vector, sum)`.
  MANYFIT_INLINE void each(auto body) {
#pragma GCC unroll 16
    for (int line = 0; line < Lines; ++line) {
#pragma GCC unroll 2
      for (int vector = 0; vector < Vectors; ++vector) body(line, vector, sums[line][vector]);
    }
  }

  /// Adds left(line, k) * right(k, lane) for each k below `depth`. `right` is a panel.
  MANYFIT_INLINE void add(const float* left, size_t line_stride, size_t depth_stride, const float* right, int depth) {
#pragma GCC unroll 4
    for (int k = 0; k < depth; ++k, left += depth_stride, right += kPanel) {
      each([&](int line, int vector, Vec& sum) {
        sum = mul_add(Vec(left[line * line_stride]), Vec::load(right + vector * kLanes), sum);
      });
    }
  }
};

/// A product's lines, cut into strips one tile high. Heights differ by one at most: a low last strip would wait on its
/// own few sums.
struct Strips {
  int count;
  int low;     ///< the height of most
  int taller;  ///< how many, at the start, have a line more

  MANYFIT_INLINE explicit Strips(int lines)
      : count(count_of(lines, kTileLines)), low(lines / count), taller(lines % count) {}
  MANYFIT_INLINE int start(int strip) const { return strip * low + smaller(strip, taller); }
};

/// A strip meets every panel while its left factor is in the first-level cache. A narrow last panel goes first.
template <int Lines, class Product>
[[gnu::noinline]] void cover_strips(const Product& shared, int line, int strips, int lanes) {
  Product product = shared;  // a copy is known not to change when results are stored
  const int last = (lanes - 1) / kPanel * kPanel;
  const bool ragged = lanes % kPanel != 0;
  const bool narrow = lanes - last <= kLanes;
  const int panels = count_of(lanes, kPanel);
  for (; strips > 0; --strips, line += Lines) {
    product.template start_strip<Lines>(line);
    if (narrow) product.template tile<Lines, 1>(line, last);
    for (int panel = narrow ? 1 : 0; panel < panels; ++panel) {
      const int lane = !ragged ? panel * kPanel : panel == 0 ? last : (panel - 1) * kPanel;
      product.template tile<Lines, kPanelVectors>(line, lane);
    }
  }
}

template <int Most = kTileLines, class Product>
MANYFIT_INLINE void cover_strips_of_height(int height, const Product& product, int line, int strips, int lanes) {
  if (height == Most) return cover_strips<Most>(product, line, strips, lanes);
  if constexpr (Most > 1) cover_strips_of_height<Most - 1>(height, product, line, strips, lanes);
}

/// Computes strips `first` to `last` of a product.
template <class Product>
MANYFIT_INLINE void cover(const Product& product, Strips strips, int first, int last, int lanes) {
  const int middle = strips.taller < first ? first : smaller(strips.taller, last);
  if (first < middle) cover_strips_of_height(strips.low + 1, product, strips.start(first), middle - first, lanes);
  if (middle < last) cover_strips_of_height(strips.low, product, strips.start(middle), last - middle, lanes);
}

/// Calls `work(first, last, part)` for ranges that make up 0 to `count`: on several threads if some are idle and
/// `cost`, in multiply-adds, repays waking them.
template <class Work>
MANYFIT_INLINE void share(int threads, size_t cost, int count, const Work& work) {
  constexpr size_t kLeastCostOfPart = size_t{kLanes} << 16;
  const auto parts = static_cast<int>(smaller<size_t>(cost / kLeastCostOfPart, smaller(threads, count)));
  if (parts < 2 || !threads_are_idle(threads)) return work(0, count, 0);
  const auto one_part = [&](int part) {
    work(static_cast<int>(int64_t{count} * part / parts), static_cast<int>(int64_t{count} * (part + 1) / parts), part);
  };
  run_parts(
      parts, [](const void* context, int part) { (*static_cast<decltype(&one_part)>(context))(part); }, &one_part);
}

}  // namespace manyfit::cpu::MANYFIT_ISA
