// A product of two factors in lanes, as in attention: each row has matrices of its own, so nothing is broadcast.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"
#include "lib/engine/cpu/fused/tensors/walk.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class LanewiseProduct {
 public:
  MANYFIT_INLINE LanewiseProduct(const Frame& frame, const program::Instruction& instruction) : rows_(frame.rows) {
    program::Loops loops(instruction, 1);
    m_ = static_cast<int>(loops.take(instruction.m));
    n_ = static_cast<int>(loops.take(instruction.n));
    k_ = loops.take(instruction.k);
    for (int i = 0; i < 3; ++i) {
      of_[i] = Factor(frame, instruction, i);
      strides_[i] = {of_[i].along(instruction.m), of_[i].along(instruction.n), of_[i].along(instruction.k)};
    }
    for (int axis = 1; axis < loops.rank; ++axis) {
      if (loops.extents[axis] > 1)
        (of_[kY].strides[axis] == 0 ? terms_ : matrices_).add(loops.extents[axis], of_, axis);
    }
  }

  MANYFIT_INLINE void run() {
    const Strips down({0, m_}, kLines);
    const Strips across({0, n_}, kColumns);
    for (int row = 0; row < rows_; row += kPanel) {
      do {
        for (int i = 0; i < down.count; ++i) {
          for (int j = 0; j < across.count; ++j) cover(row, down.lines(i, i + 1), across.lines(j, j + 1));
        }
      } while (matrices_.next());
    }
  }

 private:
  static constexpr int kY = 0, kA = 1, kB = 2;
  static constexpr int kLines = kRegisters == 32 ? 4 : 3;
  static constexpr int kColumns = kRegisters == 32 ? 4 : 3;

  MANYFIT_INLINE void cover(int row, Range lines, Range columns) {
    with_count<kLines>(
        lines.size(), [&](auto height) __attribute__((always_inline)) {
          with_count<kColumns>(
              columns.size(), [&](auto width) __attribute__((always_inline)) {
                for (int lane = row; lane < smaller(row + kPanel, rows_); lane += kLanes)
                  tile<decltype(height)::value, width>(lane, lines.first, columns.first);
              });
        });
  }

  template <int Lines, int Columns>
  [[gnu::noinline]] void tile(int row, int64_t line, int64_t column) {
    const auto corner = [&](int i) {
      return of_[i].first + of_[i].to_row(row) + matrices_.at[i] + line * strides_[i].m + column * strides_[i].n;
    };
    const Strides of_a = strides_[kA];
    const Strides of_b = strides_[kB];
    Tile<Lines, Columns> tile;
    tile.clear();
    do {
      const float* a = corner(kA) + terms_.at[kA];
      const float* b = corner(kB) + terms_.at[kB];
      for (int64_t k = k_; k > 0; --k, a += of_a.k, b += of_b.k) {
        Vec right[Columns];
        unrolled<Columns>([&](auto j) { right[j] = in_register(Vec::load(b + j * of_b.n)); });
        unrolled<Lines>([&](auto i) {
          const Vec left = in_register(Vec::load(a + i * of_a.m));
          unrolled<Columns>([&](auto j) { tile.sums[i][j] = mul_add(left, right[j], tile.sums[i][j]); });
        });
      }
    } while (terms_.next());
    float* y = corner(kY);
    const Strides of_y = strides_[kY];
    tile.each([&](int i, int j, Vec sum) { sum.store(y + i * of_y.m + j * of_y.n); });
  }

  struct Strides {
    int64_t m, n, k;
  };

  Factor of_[3];
  Strides strides_[3];
  int rows_;
  int m_, n_;
  int64_t k_;
  Walk<3> matrices_;
  Walk<3> terms_;  ///< the sum's other loops
};

}  // namespace manyfit::cpu::MANYFIT_ISA
