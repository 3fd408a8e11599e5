// The register tile that all three products of a dense layer are made of, and the loops that cover a product with it.
//
// Every element of a product is summed in the order of its depth, whichever tile, part or thread it falls to. That is
// why a member's result does not depend on how its work is shared out.
#pragma once

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/panels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// A full tile takes three quarters of the registers. It is wide, since each line costs a broadcast.
constexpr int kTileLines = 6;
constexpr int kTileVectors = kRegisters / 8;
constexpr int kTilePanels = kTileVectors / kPanelVectors;
/// The most lines of a narrower one.
constexpr int kNarrowTileLines = 12;
constexpr int kUnrolledDepth = kTileVectors > 2 ? 2 : 4;

/// A tile's part of a matrix: from one line of one panel on.
struct Corner {
  Vec* first;
  size_t panel_stride;

  MANYFIT_INLINE Corner(Panels matrix, int line, int panel)
      : first(matrix.in_panel(line, panel)), panel_stride(matrix.stride / kLanes) {}
  MANYFIT_INLINE Vec& operator()(int line, int vector) const {
    return first[vector / kPanelVectors * panel_stride + line * kPanelVectors + vector % kPanelVectors];
  }
  MANYFIT_INLINE void move_down(int lines) { first += lines * kPanelVectors; }
};

template <int Lines, int Vectors>
struct Tile {
  Vec sums[Lines][Vectors];

  /// Calls `body(line, vector, sum)`.
  MANYFIT_INLINE void each(auto body) {
#pragma GCC unroll 16
    for (int line = 0; line < Lines; ++line) {
#pragma GCC unroll 8
      for (int vector = 0; vector < Vectors; ++vector) body(line, vector, sums[line][vector]);
    }
  }

  MANYFIT_INLINE void clear() {
    each([](int /*line*/, int /*vector*/, Vec& sum) { sum = Vec(0); });
  }

  /// Adds left(line) * right(k, lane).
  MANYFIT_INLINE void add_one(const float* left, size_t line_stride, Corner right, int k = 0) {
    each([&](int line, int vector, Vec& sum) { sum = mul_add(Vec(left[line * line_stride]), right(k, vector), sum); });
  }

  /// Adds left(line, k) * right(k, lane) for each k below `depth`.
  MANYFIT_INLINE void add(const float* left, size_t line_stride, size_t depth_stride, Corner right, int depth) {
#pragma GCC unroll kUnrolledDepth
    for (int k = 0; k < depth; ++k, left += depth_stride, right.move_down(1)) add_one(left, line_stride, right);
  }
};

/// Some of a product's lines, or of its panels.
struct Range {
  int first;
  int last;

  MANYFIT_INLINE int size() const { return last - first; }
};

/// Lines cut into strips. Heights differ by one at most: a low last strip would wait on its own few sums.
struct Strips {
  int first_line;
  int count;
  int low;     ///< the height of most
  int taller;  ///< how many, at the start, have a line more

  MANYFIT_INLINE explicit Strips(Range all, int tallest = kTileLines)
      : first_line(all.first),
        count(ceil_div(all.size(), tallest)),
        low(all.size() / count),
        taller(all.size() % count) {}
  MANYFIT_INLINE int start(int strip) const { return first_line + strip * low + smaller(strip, taller); }
  /// Those of strips `first` to `last`, or to the end.
  MANYFIT_INLINE Range lines(int first, int last) const { return {start(first), start(smaller(last, count))}; }
};

/// A strip meets every panel while its left factor is in the first-level cache.
template <int Lines, int Vectors, class Product>
[[gnu::noinline]] void cover_strips(const Product& product, int line, int strips, Range panels) {
  const int last = Vectors < kTileVectors ? panels.first + 1 : panels.last;
  for (; strips > 0; --strips, line += Lines) {
    for (int panel = panels.first; panel < last; panel += kTilePanels) {
      product.template tile<Lines, Vectors>(line, panel);
    }
  }
}

template <int Vectors, class Product>
MANYFIT_INLINE void cover_panels(const Product& product, Range lines, Range panels) {
  constexpr int kTallest = smaller(kTileLines * kTileVectors / Vectors, Product::kNarrowLines);
  const Strips strips(lines, kTallest);
  const auto of_height = [&](int height, int first, int last) __attribute__((always_inline)) {
    with_count<kTallest>(
        height, [&](auto own) __attribute__((always_inline)) {
          cover_strips<own, Vectors>(product, strips.start(first), last - first, panels);
        });
  };
  if (strips.taller > 0) of_height(strips.low + 1, 0, strips.taller);
  of_height(strips.low, strips.taller, strips.count);
}

/// Computes some lines of a product. A last tile that is not full goes first.
template <class Product>
MANYFIT_INLINE void cover(const Product& product, Range lines, int lanes) {
  const int vectors = ceil_div(lanes, kLanes);
  const int full = (Product::kSpills ? lanes / kLanes : vectors) / kTileVectors;
  const int panels = full * kTilePanels;
  with_count<kTileVectors>(
      vectors - full * kTileVectors, [&](auto rest) __attribute__((always_inline)) {
        cover_panels<rest>(product, lines, {panels, panels + 1});
      });
  if (full > 0) cover_panels<kTileVectors>(product, lines, {0, panels});
}

/// Calls `work(first, last, part)` for ranges that make up 0 to `count`: on several threads if some are idle and
/// `cost`, in multiply-adds, repays waking them.
template <class Work>
MANYFIT_INLINE void parallel_for(int threads, size_t cost, int count, const Work& work) {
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
