// The sum of a * b along any loops. Three of them make a matrix product, and the others repeat it.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"
#include "lib/engine/cpu/fused/tensors/nest.hpp"
#include "lib/engine/cpu/fused/tensors/tensor_kernels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// result(line, lane) = the sum over k of left(line, k) * right(k, lane), for `cover`.
struct StridedProduct {
  static constexpr int kNarrowLines = 8;
  static constexpr bool kSpills = false;

  const float* left;
  size_t line_stride;
  size_t depth_stride;
  Panels right;
  int right_step;  ///< in lines, from one k to the next
  int depth;
  Panels result;
  int result_step;
  bool adds;
  /// For a left factor whose k lies in the lanes: from one panel to the next.
  size_t panel_stride = 0;

  template <int Lines, int Vectors>
  MANYFIT_INLINE void tile(int line, int panel) const {
    const Corner sums(result, line * result_step, panel);
    Tile<Lines, Vectors> tile;
    tile.each([&](int i, int v, Vec& sum) { sum = adds ? sums(i * result_step, v) : Vec(0); });
    Corner factors(right, 0, panel);
    const int run = panel_stride > 0 ? kPanel : depth;
    const float* first = left + line * line_stride;
    for (int done = 0; done < depth; done += run, first += panel_stride) {
      const float* own = first;
      for (int k = smaller(run, depth - done); k > 0; --k, own += depth_stride, factors.move_down(right_step))
        tile.add_one(own, line_stride, factors);
    }
    tile.each([&](int i, int v, Vec sum) { sums(i * result_step, v) = sum; });
  }
};

[[gnu::noinline]] inline void multiply(const StridedProduct& product, int64_t lines, int64_t lanes) {
  cover(product, {0, static_cast<int>(lines)}, static_cast<int>(lanes));
}

class Product {
 public:
  MANYFIT_INLINE Product(const Frame& frame, const Instruction& instruction)
      : frame_(frame), instruction_(instruction), loops_(instruction, frame.rows) {
    for (int i = 0; i < 3; ++i) {
      const program::Operand& operand = frame.operand(instruction, i);
      const bool in_lanes = operand.space == program::Space::lanes;
      const int unit = in_lanes ? kPanel : 1;
      Matrix& own = i == 0 ? y_ : i == 1 ? a_ : b_;
      own.first = in_lanes ? frame.buffer(instruction, i).data + operand.first_line * kPanel
                           : frame.spaces[static_cast<int>(operand.space)] + operand.offset;
      own.panel = in_lanes ? frame.buffer(instruction, i).stride : 0;
      for (int axis = 0; axis < loops_.rank; ++axis) own.strides[axis] = operand.strides[axis] * unit;
      own.m = program::stride_along(own.strides, instruction.m);
      own.n = program::stride_along(own.strides, instruction.n);
      own.k = program::stride_along(own.strides, instruction.k);
    }
  }

  MANYFIT_INLINE void run() {
    m_ = loops_.take(instruction_.m);
    if (!instruction_.has_one_row_loop()) {
      n_ = loops_.take(instruction_.n);
      k_ = loops_.take(instruction_.k);
      // The lanes take the side that fills them, and if both do, that along which the result is contiguous.
      if (smaller(m_, n_) >= kLanes ? y_.m == 1 : m_ > n_) swap_factors();
      return repeat(&Product::of_flat_factors);
    }
    loops_.take(0);
    if (y_.panel > 0) {
      k_ = loops_.take(instruction_.k);
      return repeat(a_.panel > 0 ? &Product::lane_by_lane : &Product::of_flat_and_lanes);
    }
    n_ = loops_.take(instruction_.n);
    frame_.clear_spare_lanes_of(instruction_, 1);
    frame_.clear_spare_lanes_of(instruction_, 2);
    if (y_.m == 1 && m_ > 1) swap_factors();
    constexpr int kFewLines = 12;
    repeat(b_.n == kPanel && n_ >= kPanel && m_ > kFewLines ? &Product::across_rows_by_tiles
                                                            : &Product::across_rows_by_dots);
  }

 private:
  /// An operand, with its strides in floats.
  struct Matrix {
    float* first;
    size_t panel;  ///< zero unless it is in lanes
    int64_t m, n, k;
    int64_t strides[program::kMaxRank];
  };

  /// One turn of the outer loops.
  struct Turn {
    float* y;
    float* a;
    float* b;
    bool adds;
  };

  MANYFIT_INLINE void swap_factors() {
    const auto swap = [](auto& one, auto& other) {
      const auto old = one;
      one = other;
      other = old;
    };
    swap(a_, b_);
    swap(m_, n_);
    for (Matrix* own : {&y_, &a_, &b_}) swap(own->m, own->n);
  }

  void repeat(void (Product::*once)(const Turn&) const) {
    const Loops reduced = loops_.take_reduced(y_.strides);
    for (Position out(loops_); out; ++out) {
      bool adds = instruction_.accumulates && frame_.continues;
      for (Position in(reduced); in; ++in, adds = true) {
        const auto place = [&](const Matrix& of) { return of.first + out.offset(of.strides) + in.offset(of.strides); };
        (this->*once)({place(y_), place(a_), place(b_), adds});
      }
    }
  }

  /// As in a dense layer: a is the same for all rows.
  void of_flat_and_lanes(const Turn& turn) const {
    multiply({turn.a,
              static_cast<size_t>(a_.m),
              static_cast<size_t>(a_.k),
              {turn.b, b_.panel},
              static_cast<int>(b_.k / kPanel),
              static_cast<int>(k_),
              {turn.y, y_.panel},
              static_cast<int>(y_.m / kPanel),
              turn.adds},
             m_, frame_.rows);
  }

  /// As in attention: each row has matrices of its own.
  void lane_by_lane(const Turn& turn) const {
    constexpr int kLines = 4;
    for (int lane = 0; lane < frame_.rows; lane += kLanes) {
      const auto in = [&](float* first, const Matrix& of) { return Panels{first, of.panel}.at(0, lane); };
      for (int64_t line = 0; line < m_; line += kLines) {
        with_count<kLines>(
            smaller<int64_t>(m_ - line, kLines), [&](auto lines) __attribute__((always_inline)) {
              float* y = in(turn.y, y_) + line * y_.m;
              const float* a = in(turn.a, a_) + line * a_.m;
              const float* b = in(turn.b, b_);
              Tile<lines, 1> tile;
              tile.each([&](int i, int /*v*/, Vec& sum) { sum = turn.adds ? Vec::load(y + i * y_.m) : Vec(0); });
              for (int64_t k = 0; k < k_; ++k, a += a_.k, b += b_.k)
                tile.each(
                    [&](int i, int /*v*/, Vec& sum) { sum = mul_add(Vec::load(a + i * a_.m), Vec::load(b), sum); });
              tile.each([&](int i, int /*v*/, Vec sum) { sum.store(y + i * y_.m); });
            });
      }
    }
  }

  /// As in a weight's gradient, if it has few lines or lanes: a square of dot products along the rows at a time.
  void across_rows_by_dots(const Turn& turn) const {
    constexpr int kSide = kLanes == 4 ? 2 : 4;
    if (m_ == 1) return dots<1, kLanes>(turn);
    n_ == 1 ? dots<kLanes, 1>(turn) : dots<kLanes / kSide, kSide>(turn);
  }

  template <int Down, int Across>
  [[gnu::noinline]] void dots(const Turn& turn) const {
    for (int64_t line = 0; line < m_; line += Down) {
      for (int64_t column = 0; column < n_; column += Across) {
        // Past the edges, the last line is taken again.
        int64_t in_a[Down];
        int64_t in_b[Across];
        unrolled<Down>([&](auto i) { in_a[i] = smaller<int64_t>(line + i, m_ - 1) * a_.m; });
        unrolled<Across>([&](auto j) { in_b[j] = smaller<int64_t>(column + j, n_ - 1) * b_.n; });
        Square sums;
        unrolled<kLanes>([&](auto i) { sums[i] = Vec(0); });
#pragma GCC unroll 1
        for (int lane = 0; lane < frame_.rows; lane += kLanes) {
          const float* a = Panels{turn.a, a_.panel}.at(0, lane);
          const float* b = Panels{turn.b, b_.panel}.at(0, lane);
          unrolled<kLanes>([&](auto i) {
            sums[i] = mul_add(Vec::load(a + in_a[i / Across]), Vec::load(b + in_b[i % Across]), sums[i]);
          });
        }
        float totals[kLanes];
        row_sums(sums).store(totals);
        for (int i = 0; i < smaller<int64_t>(Down, m_ - line); ++i) {
          for (int j = 0; j < smaller<int64_t>(Across, n_ - column); ++j) {
            float& y = turn.y[(line + i) * y_.m + (column + j) * y_.n];
            y = turn.adds ? y + totals[i * Across + j] : totals[i * Across + j];
          }
        }
      }
    }
  }

  /// Otherwise b is transposed, and the rows become the depth of a product.
  void across_rows_by_tiles(const Turn& turn) const {
    in_blocks(turn, frame_.rows, [&](int64_t first_row, int rows, int64_t column, int columns, Panels to) {
      transpose({Panels{turn.b, b_.panel}.at(0, static_cast<int>(first_row)) + column * kPanel, b_.panel}, 0, columns,
                rows, to);
      return StridedProduct{Panels{turn.a, a_.panel}.at(0, static_cast<int>(first_row)),
                            static_cast<size_t>(a_.m),
                            1,
                            to,
                            1,
                            rows,
                            {},
                            1,
                            false,
                            a_.panel};
    });
  }

  void of_flat_factors(const Turn& turn) const {
    in_blocks(turn, k_, [&](int64_t first_k, int depth, int64_t column, int columns, Panels to) {
      const float* b = turn.b + first_k * b_.k + column * b_.n;
      if (b_.k == 1 && b_.n > 1) {
        gather({b, depth, kInOrder.rows, static_cast<size_t>(b_.n)}, 0, columns, to);
      } else {
        const Access from{nullptr, {}, b_.n, false};
        for (int lane = 0; lane < columns; lane += kLanes) {
          for (int k = 0; k < depth; ++k) *to.vector(k, lane) = from.load(b + k * b_.k + lane * b_.n, columns - lane);
        }
      }
      return StridedProduct{
          turn.a + first_k * a_.k, static_cast<size_t>(a_.m), static_cast<size_t>(a_.k), to, 1, depth, {}, 1, false};
    });
  }

  /// For a flat result. `pack` puts a block of b in panels, and returns its product with a, which this aims and runs.
  MANYFIT_INLINE void in_blocks(const Turn& turn, int64_t all_depth, auto pack) const {
    constexpr int kLines = 8 * kTileLines;
    const Access result{nullptr, {}, y_.n, false};
    for (int64_t column = 0; column < n_; column += kPackedBlock) {
      const auto columns = static_cast<int>(smaller<int64_t>(n_ - column, kPackedBlock));
      for (int64_t first_k = 0; first_k < all_depth; first_k += kPackedBlock) {
        const auto depth = static_cast<int>(smaller<int64_t>(all_depth - first_k, kPackedBlock));
        StridedProduct product =
            pack(first_k, depth, column, columns, Panels{frame_.scratch, Panels::stride_for(depth)});
        product.result = {frame_.scratch + Panels::size_for(depth, columns), Panels::stride_for(kLines)};
        for (int64_t line = 0; line < m_; line += kLines, product.left += kLines * a_.m) {
          const auto lines = static_cast<int>(smaller<int64_t>(m_ - line, kLines));
          multiply(product, lines, columns);
          for (int i = 0; i < lines; ++i) {
            for (int lane = 0; lane < columns; lane += kLanes) {
              float* y = turn.y + (line + i) * y_.m + (column + lane) * y_.n;
              const Vec sum = *product.result.vector(i, lane);
              result.store(turn.adds || first_k > 0 ? result.load(y, columns - lane) + sum : sum, y, columns - lane);
            }
          }
        }
      }
    }
  }

  const Frame& frame_;
  const Instruction& instruction_;
  Loops loops_;  ///< those that repeat the product
  Matrix y_, a_, b_;
  int64_t m_ = 1, n_ = 1, k_ = 1;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
