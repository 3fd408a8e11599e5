// The sum of a * b along any loops, with a flat result. Three of them make a matrix product, and the others repeat it.
#pragma once

#include "lib/engine/cpu/fused/tensors/deep_product.hpp"
#include "lib/engine/cpu/fused/tensors/nest.hpp"
#include "lib/engine/cpu/fused/tensors/strided_product.hpp"
#include "lib/engine/cpu/fused/tensors/tensor_kernels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class Product {
 public:
  MANYFIT_INLINE Product(const Frame& frame, const Instruction& instruction)
      : frame_(frame), instruction_(instruction), loops_(instruction, frame.rows) {
    for (int i = 0; i < 3; ++i) {
      const program::Operand& operand = frame.operand(instruction, i);
      const bool in_lanes = operand.space == program::Space::lanes;
      Matrix& own = i == 0 ? y_ : factors_[i - 1];
      own.first = in_lanes ? frame.buffer(instruction, i).data + operand.first_line * kPanel : frame.flat(operand);
      own.is_weights = operand.space == program::Space::weights;
      own.panel = in_lanes ? frame.buffer(instruction, i).stride : 0;
      own.strides = operand.strides;
      own.unit = in_lanes ? kPanel : 1;
      own.m = program::stride_along(own.strides, instruction.m) * own.unit;
      own.n = program::stride_along(own.strides, instruction.n) * own.unit;
      own.k = program::stride_along(own.strides, instruction.k) * own.unit;
    }
  }

  MANYFIT_INLINE void run() {
    m_ = loops_.take(instruction_.m);
    if (!instruction_.has_one_row_loop()) {
      n_ = loops_.take(instruction_.n);
      k_ = loops_.take(instruction_.k);
      if (flat_cost(n_, m_, a_->m, a_->k, y_.m) < flat_cost(m_, n_, b_->n, b_->k, y_.n)) swap_factors();
      constexpr int kFewVectors = 4;
      const bool by_dots = m_ <= kFewVectors && a_->k == 1 && b_->k == 1 && k_ >= kLanes;
      return repeat(by_dots ? &Product::flat_by_dots : &Product::flat_by_tiles);
    }
    loops_.take(0);
    n_ = loops_.take(instruction_.n);
    if (y_.m == 1 && m_ > 1) swap_factors();
    constexpr int kFewLines = 12;
    // Transposing b pays where the sum is too short to repay adding up each result's lanes.
    constexpr int kFewVectors = 32;
    const int64_t positions = Loops(loops_).take_reduced(y_.strides).turns();
    const bool is_deep = positions > 1 && positions * ceil_div(frame_.rows, kLanes) >= kFewVectors;
    if (b_->n == kPanel && n_ > kLanes && m_ > kFewLines && !is_deep) return repeat(&Product::across_rows_by_tiles);
    if (loops_.turns() > 1) return DeepProduct(frame_, instruction_).run();
    for (const int factor : {1, 2}) clear_spare_lanes(Factor(frame_, instruction_, factor), instruction_, frame_.rows);
    repeat(&Product::across_rows_by_dots);
  }

 private:
  /// An operand, with its strides in floats.
  struct Matrix {
    float* first;
    size_t panel;  ///< zero unless it is in lanes
    bool is_weights;
    int64_t m, n, k;
    const int64_t* strides;  ///< of all loops, in units of so many floats
    int unit;
  };

  /// One turn of the outer loops.
  struct Turn {
    float* y;
    float* a;
    float* b;
    bool adds;
  };

  /// In multiply-adds of vectors, with one side of a flat product in the lanes. The strides are those of that side's
  /// factor, which may need packing, and of the result, which may need scattering.
  MANYFIT_INLINE int64_t flat_cost(int64_t lines, int64_t lanes, int64_t lane_stride, int64_t depth_stride,
                                   int64_t result_stride) const {
    constexpr int kOfTransposedVector = 10;
    constexpr int kOfLoneNumber = 3;
    const int64_t vectors = (lanes + kLanes - 1) / kLanes;
    const int64_t packing = lane_stride <= 1                    ? 0
                            : depth_stride == 1 && k_ >= kLanes ? kOfTransposedVector * vectors
                                                                : kOfLoneNumber * lanes;
    return k_ * (lines * vectors + packing) + (result_stride <= 1 ? 0 : kOfLoneNumber * lines * lanes);
  }

  MANYFIT_INLINE void swap_factors() {
    const auto swap = [](auto& one, auto& other) {
      const auto old = one;
      one = other;
      other = old;
    };
    swap(a_, b_);
    swap(m_, n_);
    for (Matrix* own : {&y_, a_, b_}) swap(own->m, own->n);
  }

  void repeat(void (Product::*once)(const Turn&) const) {
    if (loops_.turns() == 1)
      return (this->*once)({y_.first, a_->first, b_->first, instruction_.adds_to_result(frame_.continues)});
    const Loops reduced = loops_.take_reduced(y_.strides);
    for (Position out(loops_); out; ++out) {
      bool adds = instruction_.adds_to_result(frame_.continues);
      for (Position in(reduced); in; ++in, adds = true) {
        const auto place = [&](const Matrix& of) {
          return of.first + (out.offset(of.strides) + in.offset(of.strides)) * of.unit;
        };
        (this->*once)({place(y_), place(*a_), place(*b_), adds});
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
        unrolled<Down>([&](auto i) { in_a[i] = smaller<int64_t>(line + i, m_ - 1) * a_->m; });
        unrolled<Across>([&](auto j) { in_b[j] = smaller<int64_t>(column + j, n_ - 1) * b_->n; });
        Square sums;
        unrolled<kLanes>([&](auto i) { sums[i] = Vec(0); });
#pragma GCC unroll 1
        for (int lane = 0; lane < frame_.rows; lane += kLanes) {
          const float* a = Panels{turn.a, a_->panel}.at(0, lane);
          const float* b = Panels{turn.b, b_->panel}.at(0, lane);
          unrolled<kLanes>([&](auto i) {
            sums[i] = mul_add(Vec::load(a + in_a[i / Across]), Vec::load(b + in_b[i % Across]), sums[i]);
          });
        }
        if (Down == 1 && y_.n == 1) {
          float* y = turn.y + line * y_.m + column;
          store_some(turn.adds ? row_sums(sums) + Vec::load(y) : row_sums(sums), y, n_ - column);
          continue;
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
      transpose({Panels{turn.b, b_->panel}.at(0, static_cast<int>(first_row)) + column * kPanel, b_->panel}, 0, columns,
                rows, to);
      const float* left = Panels{turn.a, a_->panel}.at(0, static_cast<int>(first_row));
      return StridedProduct{left, a_->m, 1, Sheet::of(to), rows, a_->panel};
    });
  }

  /// A few vectors times a matrix that lies along the depth too, and would cost more to transpose than to multiply.
  void flat_by_dots(const Turn& turn) const {
    constexpr int64_t kDepth = int64_t{kPackedBlock} * kLanes;
    const Access result = Access::flat(y_.n);
    for (int64_t first_k = 0; first_k < k_; first_k += kDepth) {
      const auto depth = static_cast<int>(smaller(k_ - first_k, kDepth));
      for (int64_t column = 0; column < n_; column += kLanes) {
        const auto columns = static_cast<int>(smaller<int64_t>(n_ - column, kLanes));
        const float* b = turn.b + column * b_->n + first_k;
        for (int64_t line = 0; line < m_; ++line) {
          float* y = turn.y + line * y_.m + column * y_.n;
          const Vec sum = dot_with_lines(turn.a + line * a_->m + first_k, b, b_->n, columns, depth);
          result.store(turn.adds || first_k > 0 ? result.load(y, columns) + sum : sum, y, columns);
        }
      }
    }
  }

  void flat_by_tiles(const Turn& turn) const {
    // Packing aligns b and keeps it from crowding a few cache sets, which only many lines repay.
    constexpr int kManyLines = 32;
    const int64_t reach = (k_ - 1) * b_->k + (n_ + kLanes - 1) / kLanes * kLanes;
    const bool in_place = b_->n == 1 && m_ < kManyLines && (!b_->is_weights || reach <= frame_.weights_end - turn.b);
    in_blocks(turn, k_, [&](int64_t first_k, int depth, int64_t column, int columns, Panels to) {
      float* b = turn.b + first_k * b_->k + column * b_->n;
      if (!in_place) pack(b, depth, columns, to);
      return StridedProduct{turn.a + first_k * a_->k, a_->m, a_->k, in_place ? Sheet{b, b_->k} : Sheet::of(to), depth};
    });
  }

  MANYFIT_INLINE void pack(const float* b, int depth, int columns, Panels to) const {
    if (b_->k == 1 && b_->n > 1) return gather({b, depth, kInOrder.rows, static_cast<size_t>(b_->n)}, 0, columns, to);
    const Access from = Access::flat(b_->n);
    for (int lane = 0; lane < columns; lane += kLanes) {
      for (int k = 0; k < depth; ++k) *to.vector(k, lane) = from.load(b + k * b_->k + lane * b_->n, columns - lane);
    }
  }

  /// For a flat result. `prepare` may put a block of b in panels. It returns that block's product with a, which this
  /// aims and runs.
  MANYFIT_INLINE void in_blocks(const Turn& turn, int64_t all_depth, auto prepare) const {
    for (int64_t column = 0; column < n_; column += kPackedBlock) {
      const auto columns = static_cast<int>(smaller<int64_t>(n_ - column, kPackedBlock));
      for (int64_t first_k = 0; first_k < all_depth; first_k += kPackedBlock) {
        const auto depth = static_cast<int>(smaller<int64_t>(all_depth - first_k, kPackedBlock));
        StridedProduct product =
            prepare(first_k, depth, column, columns, Panels{frame_.scratch, Panels::stride_for(depth)});
        product.result = {turn.y + column * y_.n, y_.m};
        product.lanes = columns;
        product.adds = turn.adds || first_k > 0;
        y_.n <= 1 ? product.run(m_) : run_and_scatter(product);
      }
    }
  }

  /// For a result whose lanes are not neighbours.
  [[gnu::noinline]] void run_and_scatter(const StridedProduct& aimed) const {
    constexpr int kLines = 8 * kTileLines;
    const Panels sums{frame_.scratch + Panels::size_for(aimed.depth, aimed.lanes), Panels::stride_for(kLines)};
    StridedProduct product = aimed;
    product.result = Sheet::of(sums);
    product.adds = false;
    for (int64_t line = 0; line < m_; line += kLines, product.left += kLines * a_->m) {
      const auto lines = static_cast<int>(smaller<int64_t>(m_ - line, kLines));
      product.run(lines);
      for (int i = 0; i < lines; ++i) {
        float* y = aimed.result.at(line + i, 0);
        for (int lane = 0; lane < aimed.lanes; ++lane, y += y_.n) *y = *sums.at(i, lane) + (aimed.adds ? *y : 0);
      }
    }
  }

  const Frame& frame_;
  const Instruction& instruction_;
  Loops loops_;  ///< those that repeat the product
  Matrix y_, factors_[2];
  Matrix* a_ = factors_;
  Matrix* b_ = factors_ + 1;
  int64_t m_ = 1, n_ = 1, k_ = 1;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
