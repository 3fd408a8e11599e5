// A product in lanes whose left factor is the same for all rows: a convolution, a dense layer on each token, and the
// gradient by the inputs of either. Positions lie side by side in a tile as further rows would, so it is full whatever
// the batch.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"
#include "lib/engine/cpu/fused/tensors/walk.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class SharedProduct {
 public:
  MANYFIT_INLINE SharedProduct(const Frame& frame, const program::Instruction& instruction)
      : rows_(frame.rows), has_addend_(instruction.operands > kAddend), adds_(instruction.adds) {
    for (int i = 0; i < instruction.operands; ++i) of_[i] = Factor(frame, instruction, i);
    for (int axis = 1; axis < instruction.rank; ++axis) {
      const int64_t extent = instruction.extents[axis];
      if (axis == instruction.m) {
        lines_ = static_cast<int>(extent);
      } else if (axis == instruction.k) {
        depth_ = extent;
      } else if (of_[kY].strides[axis] == 0) {
        taps_.add(extent, of_ + kA, axis);
      } else {
        (of_[kA].strides[axis] == 0 ? positions_ : groups_).add(extent, of_, axis);
      }
    }
    for (int i = 0; i < kOperands; ++i) line_strides_[i] = of_[i].along(instruction.m);
    a_depth_ = of_[kA].along(instruction.k);
    b_depth_ = of_[kB].along(instruction.k);
  }

  MANYFIT_INLINE void run() {
    int columns = 0;
    for (int row = 0; row < rows_; row += kPanel) {
      do {
        for (int lane = row; lane < smaller(row + kPanel, rows_); lane += kLanes, ++vectors_) {
          for (const int i : {kY, kB, kAddend})
            first_[i][vectors_] = of_[i].first + of_[i].to_row(lane) + positions_.at[i];
        }
        // Where results overlap, the tiles decide the order of their sums, which must not depend on the rows.
        if (adds_ ? ++columns == kTilePanels : vectors_ + kPanelVectors > kTileVectors) columns = multiply();
      } while (positions_.next());
      if (adds_) columns = multiply();
    }
    multiply();
  }

 private:
  static constexpr int kY = 0, kA = 1, kB = 2, kAddend = 3, kOperands = 4;

  /// All lines, for the vectors that have been listed. It returns how many are left, which is none.
  [[gnu::noinline]] int multiply() {
    with_count<kTileVectors>(
        vectors_, [&](auto vectors) __attribute__((always_inline)) {
          constexpr int kTallest = smaller(kTileLines * kTileVectors / vectors, 8);
          const Strips strips({0, lines_}, kTallest);
          do {
            for (int strip = 0; strip < strips.count; ++strip) {
              with_count<kTallest>(
                  strips.low + (strip < strips.taller ? 1 : 0), [&](auto lines) __attribute__((always_inline)) {
                    tile<lines, decltype(vectors)::value>(strips.start(strip));
                  });
            }
          } while (groups_.next());
        });
    return vectors_ = 0;
  }

  template <int Lines, int Vectors>
  [[gnu::noinline]] void tile(int64_t line) {
    Tile<Lines, Vectors> tile;
    tile.clear();
    const int64_t a_line = line_strides_[kA];
    const float* right[Vectors];
    unrolled<Vectors>([&](auto v) { right[v] = first_[kB][v]; });
    do {
      const float* left = of_[kA].first + groups_.at[kA] + line * a_line + taps_.at[0];
      int64_t down = groups_.at[kB] + taps_.at[1];
      for (int64_t k = depth_; k > 0; --k, left += a_depth_, down += b_depth_) {
        Vec row[Vectors];
        unrolled<Vectors>([&](auto v) { row[v] = Vec::load(right[v] + down); });
        tile.each([&](int i, int v, Vec& sum) { sum = mul_add(Vec(left[i * a_line]), row[v], sum); });
      }
    } while (taps_.next());

    const auto visit = [&](int operand, auto use) __attribute__((always_inline)) {
      float* own[Vectors];
      const int64_t stride = line_strides_[operand];
      unrolled<Vectors>([&](auto v) { own[v] = first_[operand][v] + groups_.at[operand] + line * stride; });
      tile.each([&](int i, int v, Vec& sum) { use(sum, own[v] + i * stride); });
    };
    if (has_addend_ && of_[kAddend].panel == 0) {
      visit(kAddend, [](Vec& sum, const float* bias) { sum = sum + Vec(*bias); });
    } else if (has_addend_) {
      visit(kAddend, [](Vec& sum, const float* term) { sum = sum + Vec::load(term); });
    }
    if (adds_) return visit(kY, [](Vec sum, float* y) { (Vec::load(y) + sum).store(y); });
    visit(kY, [](Vec sum, float* y) { sum.store(y); });
  }

  Factor of_[kOperands];
  int rows_;
  bool has_addend_;
  bool adds_;
  int lines_ = 1;
  int64_t line_strides_[kOperands];
  int64_t depth_ = 1;
  int64_t a_depth_, b_depth_;
  Walk<2> taps_;               ///< of a and b: the sum's other loops
  Walk<kOperands> positions_;  ///< along which a stays
  Walk<kOperands> groups_;     ///< along which it moves, beside the lines
  int vectors_ = 0;
  float* first_[kOperands][kTileVectors];
};

}  // namespace manyfit::cpu::MANYFIT_ISA
