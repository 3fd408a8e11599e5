// A sum over rows and positions, as the gradient by a convolution's weights is. It is so deep that adding up each
// result's lanes costs little, so both factors are read as they lie, and a window's taps are lines like any others.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"
#include "lib/engine/cpu/fused/tensors/walk.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class DeepProduct {
 public:
  MANYFIT_INLINE DeepProduct(const Frame& frame, const program::Instruction& instruction)
      : rows_(frame.rows), adds_(instruction.adds_to_result(frame.continues)), packed_(frame.scratch) {
    for (int i = 0; i < 3; ++i) of_[i] = Factor(frame, instruction, i);
    const auto lines_of = [&](int side) {
      int64_t count = 1;
      for (int axis = 1; axis < instruction.rank; ++axis) {
        if (of_[kY].strides[axis] != 0 && of_[side].strides[axis] != 0) count *= instruction.extents[axis];
      }
      return count;
    };
    const int many = lines_of(kKept) > lines_of(kPassing) ? kKept : kPassing;
    of_[kPassing] = Factor(frame, instruction, many);
    of_[kKept] = Factor(frame, instruction, kKept + kPassing - many);
    for (int axis = 1; axis < instruction.rank; ++axis) {
      const auto moves = [&](int operand) { return of_[operand].strides[axis] != 0; };
      (!moves(kY)         ? positions_
       : !moves(kKept)    ? lines_[kPassing]
       : !moves(kPassing) ? lines_[kKept]
                          : lines_[kY])
          .add(instruction.extents[axis], of_, axis);
    }
    for (const int side : {kKept, kPassing}) clear_spare_lanes(of_[side], instruction, rows_);
  }

  MANYFIT_INLINE void run() {
    // Blocks of equal depth: a shallow last one would spend most of its time on adding up lanes.
    const int64_t all = positions_.turns * ceil_div(rows_, kLanes);
    const int64_t blocks = (all + kMostDepth - 1) / kMostDepth;
    const int64_t block = (all + blocks - 1) / blocks;
    for (int row = 0; row < rows_; row += kPanel) {
      do {
        for (int lane = row; lane < smaller(row + kPanel, rows_); lane += kLanes) {
          for (const int side : {kKept, kPassing}) downs_[side][depth_] = of_[side].to_row(lane) + positions_.at[side];
          if (++depth_ == block) multiply();
        }
      } while (positions_.next());
    }
    if (depth_ > 0) multiply();
  }

 private:
  /// A strip of the factor with fewer lines is kept in the first-level cache, while the other's strips pass by.
  static constexpr int kY = 0, kKept = 1, kPassing = 2;
  static constexpr int kKeptLines = kRegisters == 32 ? 6 : 3;
  static constexpr int kPassingLines = kRegisters == 32 ? 4 : 3;
  static constexpr int kMostDepth = 6 * 1024 / (kKeptLines * kLanes);

  /// Some lines of one factor, and their offsets in the result.
  struct Strip {
    int count;
    const float* lines[kKeptLines];
    int64_t results[kKeptLines];
  };

  /// Calls `use` with each strip of that side, in heights that differ by one at most.
  MANYFIT_INLINE void for_each_strip(int side, int tallest, auto use) {
    Walk<3>& lines = lines_[side];
    const Strips strips({0, static_cast<int>(lines.turns)}, tallest);
    for (int index = 0; index < strips.count; ++index) {
      Strip strip;
      strip.count = strips.low + (index < strips.taller ? 1 : 0);
      for (int i = 0; i < strip.count; ++i, lines.next()) {
        strip.lines[i] = of_[side].first + lines_[kY].at[side] + lines.at[side];
        strip.results[i] = lines.at[kY];
      }
      use(strip);
    }
  }

  [[gnu::noinline]] void multiply() {
    do {
      for_each_strip(
          kKept, kKeptLines, [&](const Strip& kept) __attribute__((always_inline)) {
            with_count<kKeptLines>(
                kept.count, [&](auto lines) __attribute__((always_inline)) { pass_by<lines>(kept); });
          });
    } while (lines_[kY].next());
    depth_ = 0;
    adds_ = true;
  }

  /// The kept strip is packed, since positions a power of two apart would crowd a few sets of the cache.
  template <int Kept>
  [[gnu::noinline]] void pass_by(const Strip& kept) {
    for (int k = 0; k < depth_; ++k)
      unrolled<Kept>(
          [&](auto i) { Vec::load(kept.lines[i] + downs_[kKept][k]).store(packed_ + (k * Kept + i) * kLanes); });
    for_each_strip(
        kPassing, kPassingLines, [&](const Strip& passing) __attribute__((always_inline)) {
          with_count<kPassingLines>(
              passing.count, [&](auto lines) __attribute__((always_inline)) { tile<Kept, lines>(kept, passing); });
        });
  }

  template <int Kept, int Passing>
  [[gnu::noinline]] void tile(const Strip& kept, const Strip& passing) const {
    Tile<Kept, Passing> tile;
    tile.clear();
    const float* left = packed_;
    for (int k = 0; k < depth_; ++k, left += Kept * kLanes) {
      Vec right[Passing];
      unrolled<Passing>([&](auto j) { right[j] = Vec::load(passing.lines[j] + downs_[kPassing][k]); });
      unrolled<Kept>([&](auto i) {
        const Vec own = in_register(Vec::load(left + i * kLanes));
        unrolled<Passing>([&](auto j) { tile.sums[i][j] = mul_add(own, right[j], tile.sums[i][j]); });
      });
    }

    constexpr int kSquares = (Kept * Passing + kLanes - 1) / kLanes;
    float totals[kSquares * kLanes];
    unrolled<kSquares>([&](auto index) __attribute__((always_inline)) {
      Square square;
      unrolled<kLanes>([&](auto i) {
        constexpr int kPlace = decltype(index)::value * kLanes + i;
        square[i] = kPlace < Kept * Passing ? tile.sums[kPlace / Passing % Kept][kPlace % Passing] : Vec(0);
      });
      row_sums(square).store(totals + index * kLanes);
    });
    float* first = of_[kY].first + lines_[kY].at[kY];
    for (int i = 0; i < Kept; ++i) {
      for (int j = 0; j < Passing; ++j) {
        float& y = first[kept.results[i] + passing.results[j]];
        y = adds_ ? y + totals[i * Passing + j] : totals[i * Passing + j];
      }
    }
  }

  Factor of_[3];
  int rows_;
  bool adds_;
  float* packed_;
  Walk<3> positions_;
  Walk<3> lines_[3];  ///< the loops along which only that factor moves; for y, both
  int depth_ = 0;
  int64_t downs_[3][kMostDepth];  ///< for each factor, the offsets of the block's vectors
};

}  // namespace manyfit::cpu::MANYFIT_ISA
