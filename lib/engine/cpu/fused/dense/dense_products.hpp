// The three products of a dense layer, a tile at a time. W is [outputs, inputs], exactly as it is saved.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"
#include "lib/engine/cpu/fused/gradient_sink.hpp"
#include "lib/engine/cpu/fused/layers/activate.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// y = activation(W x + b). Lines are outputs, and lanes are rows.
struct ForwardProduct {
  static constexpr int kNarrowLines = 8;  // each line takes an address register
  static constexpr bool kSpills = false;

  const float* weight;
  const float* bias;
  int inputs;
  Panels x;
  const Outputs& y;
  const Activator* activator;

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int panel) const {
    Tile<Lines, Vectors> tile;
    tile.each([&](int i, int /*v*/, Vec& sum) { sum = Vec(bias[line + i]); });
    const float* left = weight + static_cast<size_t>(line) * inputs;
    if constexpr (Lines <= 2) {
      add_in_chains(tile, left, {x, 0, panel});
    } else {
      tile.add(left, inputs, 1, {x, 0, panel}, inputs);
    }
    const Corner values(y.values, line, panel);
    if (y.kind == Outputs::Kind::rectified) {
      tile.each([&](int i, int v, Vec sum) { values(i, v) = activations::Relu{}(sum).value; });
    } else {
      tile.each([&](int i, int v, Vec sum) { values(i, v) = sum; });
      for (int v = 0; y.kind == Outputs::Kind::general && v < Vectors; v += kPanelVectors) {
        activator->finish(y, line, Lines, panel * kPanel + v * kLanes, smaller(Vectors - v, kPanelVectors));
      }
    }
  }

 private:
  /// So few sums would each wait for their last addition, and so are split. Only a layer of one or two outputs has
  /// such a tile, and it has no other.
  template <int Lines, int Vectors>
  MANYFIT_INLINE void add_in_chains(Tile<Lines, Vectors>& tile, const float* left, Corner right) const {
    constexpr int kChains = 4 / Lines;
    Tile<Lines, Vectors> chains[kChains];
    unrolled<kChains>([&](auto c) { chains[c].clear(); });
    int k = 0;
    for (; k + kChains <= inputs; k += kChains, left += kChains, right.move_down(kChains)) {
      unrolled<kChains>([&](auto c) { chains[c].add_one(left + c, inputs, right, c); });
    }
    tile.add(left, inputs, 1, right, inputs - k);
    unrolled<kChains>([&](auto c) { tile.each([&](int i, int v, Vec& sum) { sum = sum + chains[c].sums[i][v]; }); });
  }
};

/// dx = slope * (W' dy), written over x. Lines are inputs, and lanes are rows.
struct InputGradientProduct {
  static constexpr int kNarrowLines = kNarrowTileLines;
  static constexpr bool kSpills = false;

  const float* weight;
  int inputs;
  int outputs;
  Panels dy;
  const Outputs& x;
  const float* packed = nullptr;  ///< what `pack` made of the lines from `first_line`, or none to read W in place
  int first_line = 0;

  /// In floats.
  MANYFIT_INLINE static size_t packed_size(int lines, int outputs) { return lines * (outputs + size_t{kTileLines}); }

  /// A strip of W' has a few numbers in each row of W. Where the rows are long, that is too many cache lines to keep,
  /// so the strips of `lines` are first copied out, several from each cache line. It reads and writes a little past
  /// each.
  [[gnu::noinline]] void pack(Range lines, float* to) {
    constexpr int kRowsAhead = 8;
    const Strips strips(lines);
    const float* row = weight + lines.first;
    for (int k = 0; k < outputs; ++k, row += inputs) {
      for (int i = 0; i < lines.size() + 15; i += 16) __builtin_prefetch(row + size_t{kRowsAhead} * inputs + i);
      for (int strip = 0, start = 0; strip < strips.count; ++strip) {
        const int height = strips.low + (strip < strips.taller ? 1 : 0);
        __builtin_memcpy(to + packed_size(start, outputs) + static_cast<size_t>(k) * height, row + start,
                         8 * sizeof(float));
        start += height;
      }
    }
    packed = to;
    first_line = lines.first;
  }

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int panel) const {
    Tile<Lines, Vectors> tile;
    tile.clear();
    const bool in_place = Vectors < kTileVectors || packed == nullptr;
    const float* left = in_place ? weight + line : packed + packed_size(line - first_line, outputs);
    tile.add(left, 1, in_place ? inputs : Lines, {dy, 0, panel}, outputs);
    const Corner values(x.values, line, panel);
    if (x.kind == Outputs::Kind::rectified) {
      tile.each([&](int i, int v, Vec sum) { values(i, v) = where_positive(values(i, v), sum); });
    } else if (x.kind == Outputs::Kind::general) {
      const Corner slopes(x.slopes, line, panel);
      tile.each([&](int i, int v, Vec sum) { values(i, v) = sum * slopes(i, v); });
    } else {
      tile.each([&](int i, int v, Vec sum) { values(i, v) = sum; });
    }
  }
};

/// dW = dy x'. Lines are outputs, and lanes are inputs.
///
/// The result is unpadded, so that the optimizer can take it as one run. A line's last vector may spill into the next
/// line, which is mended in passing: the ragged tiles are computed first, and lines are stored in order.
struct WeightGradientProduct {
  static constexpr int kNarrowLines = kNarrowTileLines;
  static constexpr bool kSpills = true;

  Panels dy;
  Panels x_transposed;  ///< a line for each row
  int rows;
  int inputs;
  float* result;
  int first_line;             ///< the one at the start of `result`
  const GradientSink* ahead;  ///< whose parameters to prefetch, or none
  size_t offset;              ///< of W among the parameters

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int panel) const {
    const int lane = panel * kPanel;
    if (ahead != nullptr) {
      const size_t first = offset + static_cast<size_t>(line) * inputs + static_cast<size_t>(lane) * Lines;
      for (int i = 0; i < Lines * Vectors * kLanes; i += 16) ahead->prefetch(first + i);
    }
    Tile<Lines, Vectors> tile;
    tile.clear();
    const float* left = dy.at(line, 0);
    Corner right(x_transposed, 0, panel);
    int left_to_do = rows;
    for (; left_to_do >= kPanel; left_to_do -= kPanel, left += dy.stride, right.move_down(kPanel)) {
      tile.add(left, kPanel, 1, right, kPanel);
    }
    tile.add(left, kPanel, 1, right, left_to_do);
    float* to = result + static_cast<size_t>(line - first_line) * inputs + lane;
    tile.each([&, stride = inputs](int i, int v, Vec sum) { sum.store(to + i * stride + v * kLanes); });
  }
};

}  // namespace manyfit::cpu::MANYFIT_ISA
