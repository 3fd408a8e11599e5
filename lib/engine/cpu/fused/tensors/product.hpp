// A product with a flat result. One loop goes in the lanes and one along a tile's lines. Blocks of the right factor are
// packed, and each serves all lines, so further loops of lines, or of the sum, cost little.
#pragma once

#include "lib/engine/cpu/fused/tensors/deep_product.hpp"
#include "lib/engine/cpu/fused/tensors/nest.hpp"
#include "lib/engine/cpu/fused/tensors/strided_product.hpp"
#include "lib/engine/cpu/fused/tensors/tensor_kernels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class Product {
 public:
  MANYFIT_INLINE Product(const Frame& frame, const Instruction& instruction)
      : frame_(frame),
        instruction_(instruction),
        sums_rows_(instruction.has_one_row_loop()),
        adds_(instruction.adds_to_result(frame.continues)),
        of_{{frame, instruction, kY}, {frame, instruction, kA}, {frame, instruction, kB}} {}

  MANYFIT_INLINE void run() {
    Loops loops(instruction_, frame_.rows);
    m_ = loops.take(instruction_.m);
    n_ = loops.take(instruction_.n);
    k_ = loops.take(sums_rows_ ? 0 : instruction_.k);
    Sides sides{kA, kB, instruction_.m, instruction_.n};
    const Sides swapped{kB, kA, sides.n, sides.m};
    if (sums_rows_ ? of_[kY].along(sides.m) == 1 && m_ > 1 : flat_cost(swapped, loops) < flat_cost(sides, loops))
      sides = swapped;
    aim(sides, loops);

    if (!sums_rows_) {
      constexpr int kFewVectors = 4;
      const bool by_dots =
          m_ <= kFewVectors && a_.k == 1 && b_.k == 1 && k_ >= kLanes && lines_.turns * terms_.turns == 1;
      return repeat(by_dots ? &Product::flat_by_dots : &Product::flat_by_tiles);
    }
    if (loops.turns() == 1 && smaller(m_, n_) == 1) {
      for (const int factor : {kA, kB}) clear_spare_lanes(of_[factor], instruction_, frame_.rows);
      return m_ == 1 ? dots<1, kLanes>() : dots<kLanes, 1>();
    }
    across_rows();
  }

 private:
  static constexpr int kY = 0, kA = 1, kB = 2;

  /// Which operand is the left factor, whose loop m gives the lines, and which the right, whose loop n fills the lanes.
  struct Sides {
    int left, right;
    int m, n;
  };

  /// An operand in one of the products that are repeated, with its strides in floats.
  struct Matrix {
    float* first;
    size_t panel;
    int64_t m, n, k;
  };

  /// In multiply-adds of vectors. The right factor may need packing, and the result scattering.
  MANYFIT_INLINE int64_t flat_cost(Sides sides, const Loops& others) const {
    constexpr int kOfTransposedVector = 10;
    constexpr int kOfLoneNumber = 3;
    const Factor& right = of_[sides.right];
    int64_t lines = sides.left == kA ? m_ : n_;
    const int64_t lanes = sides.left == kA ? n_ : m_;
    int64_t depth = k_;
    int64_t products = 1;
    for (int axis = 0; axis < others.rank; ++axis)
      (of_[kY].strides[axis] == 0 ? depth : right.strides[axis] == 0 ? lines : products) *= others.extents[axis];
    const int64_t vectors = (lanes + kLanes - 1) / kLanes;
    const int64_t packing = right.along(sides.n) <= 1                          ? 0
                            : right.along(instruction_.k) == 1 && k_ >= kLanes ? kOfTransposedVector * vectors
                                                                               : kOfLoneNumber * lanes;
    return products *
           (depth * (lines * vectors + packing) + (of_[kY].along(sides.n) <= 1 ? 0 : kOfLoneNumber * lines * lanes));
  }

  MANYFIT_INLINE void aim(Sides sides, const Loops& others) {
    if (sides.left != kA) {
      const int64_t lines = n_;
      n_ = m_;
      m_ = lines;
    }
    left_ = sides.left;
    right_ = sides.right;
    const auto matrix = [&](const Factor& own) {
      return Matrix{own.first, own.panel, own.along(sides.m), own.along(sides.n), own.along(instruction_.k)};
    };
    y_ = matrix(of_[kY]);
    a_ = matrix(of_[left_]);
    b_ = matrix(of_[right_]);
    for (int axis = 0; axis < others.rank; ++axis) {
      if (others.extents[axis] == 1) continue;
      (of_[kY].strides[axis] == 0       ? terms_
       : of_[right_].strides[axis] == 0 ? lines_
                                        : products_)
          .add(others.extents[axis], of_, axis);
    }
  }

  void repeat(void (Product::*once)()) {
    do {
      y_.first = of_[kY].first + products_.at[kY];
      a_.first = of_[left_].first + products_.at[left_];
      b_.first = of_[right_].first + products_.at[right_];
      (this->*once)();
    } while (products_.next());
  }

  /// For a result of one line or one column: a square of dot products along the rows at a time.
  template <int Down, int Across>
  [[gnu::noinline]] void dots() const {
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
          const float* a = Panels{a_.first, a_.panel}.at(0, lane);
          const float* b = Panels{b_.first, b_.panel}.at(0, lane);
          unrolled<kLanes>([&](auto i) {
            sums[i] = mul_add(Vec::load(a + in_a[i / Across]), Vec::load(b + in_b[i % Across]), sums[i]);
          });
        }
        if (Down == 1 && y_.n == 1) {
          float* y = y_.first + line * y_.m + column;
          store_some(adds_ ? row_sums(sums) + Vec::load(y) : row_sums(sums), y, n_ - column);
          continue;
        }
        float totals[kLanes];
        row_sums(sums).store(totals);
        for (int i = 0; i < smaller<int64_t>(Down, m_ - line); ++i) {
          for (int j = 0; j < smaller<int64_t>(Across, n_ - column); ++j) {
            float& y = y_.first[(line + i) * y_.m + (column + j) * y_.n];
            y = adds_ ? y + totals[i * Across + j] : totals[i * Across + j];
          }
        }
      }
    }
  }

  /// By tiles or as a deep product of either kind, with either factor packed: whichever is cheapest.
  MANYFIT_INLINE void across_rows() {
    const int rows = frame_.rows;
    const int64_t costs[]{
        b_.n == kPanel && y_.n == 1 ? cost_by_tiles() : INT64_MAX,
        DeepProduct<kLanes>::cost(instruction_, of_, rows, kA), DeepProduct<kLanes>::cost(instruction_, of_, rows, kB),
        DeepProduct<kQuad>::cost(instruction_, of_, rows, kA), DeepProduct<kQuad>::cost(instruction_, of_, rows, kB)};
    int way = 0;
    for (int other = 1; other < 5; ++other) way = costs[other] < costs[way] ? other : way;
    if (way == 0) return repeat(&Product::across_rows_by_tiles);
    way <= 2 ? DeepProduct<kLanes>(frame_, instruction_, of_, way).run()
             : DeepProduct<kQuad>(frame_, instruction_, of_, way - 2).run();
  }

  /// As DeepProduct::cost. A narrow tile has fewer multiply-adds for each of its loads.
  MANYFIT_INLINE int64_t cost_by_tiles() const {
    constexpr int kOfTransposedVector = 12;
    const int vectors = ceil_div(n_, kLanes);
    const int64_t in_tenths = vectors > 2 ? 11 : vectors > 1 ? 12 : 22;
    return products_.turns * terms_.turns * vectors * k_ * (m_ * lines_.turns * in_tenths / 10 + kOfTransposedVector);
  }

  /// b is transposed, and the rows become the depth of a product. Nothing is left to add up, which suits a wide result.
  void across_rows_by_tiles() {
    in_blocks(kPanel, 1, [&](int64_t row, int rows, int64_t column, int columns, Panels to) {
      float* b = b_.first + terms_.at[right_] + row / kPanel * b_.panel + column * kPanel;
      transpose({b, b_.panel}, 0, columns, rows, to);
      return static_cast<int64_t>(row / kPanel * a_.panel);
    });
  }

  /// A few vectors times a matrix that lies along the depth too, and would cost more to transpose than to multiply.
  void flat_by_dots() {
    constexpr int64_t kDepth = int64_t{kPackedBlock} * kLanes;
    const Access result = Access::flat(y_.n);
    for (int64_t first_k = 0; first_k < k_; first_k += kDepth) {
      const auto depth = static_cast<int>(smaller(k_ - first_k, kDepth));
      for (int64_t column = 0; column < n_; column += kLanes) {
        const auto columns = static_cast<int>(smaller<int64_t>(n_ - column, kLanes));
        const float* b = b_.first + column * b_.n + first_k;
        for (int64_t line = 0; line < m_; ++line) {
          float* y = y_.first + line * y_.m + column * y_.n;
          const Vec sum = dot_with_lines(a_.first + line * a_.m + first_k, b, b_.n, columns, depth);
          result.store(adds_ || first_k > 0 ? result.load(y, columns) + sum : sum, y, columns);
        }
      }
    }
  }

  void flat_by_tiles() {
    // Packing aligns b and keeps it from crowding a few cache sets, which only many lines repay.
    constexpr int kManyLines = 32;
    const int64_t reach = (k_ - 1) * b_.k + (n_ + kLanes - 1) / kLanes * kLanes;
    const bool is_weights = frame_.operand(instruction_, right_).space == program::Space::weights;
    in_place_ = b_.n == 1 && m_ * lines_.turns < kManyLines &&
                (!is_weights || (terms_.turns == 1 && reach <= frame_.weights_end - b_.first));
    in_blocks(kPackedBlock, a_.k, [&](int64_t first_k, int depth, int64_t column, int columns, Panels to) {
      if (!in_place_) pack(b_.first + terms_.at[right_] + first_k * b_.k + column * b_.n, depth, columns, to);
      return first_k * a_.k;
    });
  }

  MANYFIT_INLINE void pack(const float* b, int depth, int columns, Panels to) const {
    if (b_.k == 1 && b_.n > 1) return gather({b, depth, kInOrder.rows, static_cast<size_t>(b_.n)}, 0, columns, to);
    const Access from = Access::flat(b_.n);
    for (int lane = 0; lane < columns; lane += kLanes) {
      for (int k = 0; k < depth; ++k) *to.vector(k, lane) = from.load(b + k * b_.k + lane * b_.n, columns - lane);
    }
  }

  /// The sum goes in runs of up to `longest` terms, which `prepare` may put in panels. It returns the run's offset in
  /// a.
  MANYFIT_INLINE void in_blocks(int longest, int64_t a_step, auto prepare) {
    Run runs[kMostRuns];
    const Panels packed{frame_.scratch,
                        Panels::stride_for(static_cast<int>(smaller<int64_t>(k_ * terms_.turns, kPackedBlock)) +
                                           (terms_.turns > 1 ? kLanes : 0))};
    for (int64_t column = 0; column < n_; column += kPackedBlock) {
      const auto columns = static_cast<int>(smaller<int64_t>(n_ - column, kPackedBlock));
      StridedProduct product{.line_stride = a_.m,
                             .depth_stride = a_step,
                             .right = in_place_ ? Sheet{b_.first + column, b_.k} : Sheet::of(packed),
                             .runs = runs,
                             .lanes = columns,
                             .adds = adds_};
      int depth = 0;
      do {
        for (int64_t first_k = 0; first_k < k_; first_k += longest) {
          const auto length = static_cast<int>(smaller<int64_t>(k_ - first_k, longest));
          if (depth + length > kPackedBlock || product.count == kMostRuns) depth = multiply(product, column, packed);
          const int64_t in_a = prepare(first_k, length, column, columns, Panels{packed.at(depth, 0), packed.stride});
          const int64_t in_b = in_place_ ? terms_.at[right_] + first_k * b_.k : int64_t{depth} * kPanel;
          runs[product.count++] = {terms_.at[left_] + in_a, in_b, length};
          depth += length;
        }
      } while (terms_.next());
      multiply(product, column, packed);
    }
  }

  /// One block, with all lines. It returns the depth that is left, which is none.
  [[gnu::noinline]] int multiply(StridedProduct& product, int64_t column, Panels packed) {
    do {
      product.left = a_.first + lines_.at[left_];
      product.result = {y_.first + lines_.at[kY] + column * y_.n, y_.m};
      y_.n <= 1 ? product.run(m_) : run_and_scatter(product, packed.panel(ceil_div(product.lanes, kPanel)));
    } while (lines_.next());
    product.adds = true;
    return product.count = 0;
  }

  /// For a result whose lanes are not neighbours.
  [[gnu::noinline]] void run_and_scatter(const StridedProduct& aimed, float* room) const {
    constexpr int kLines = 8 * kTileLines;
    const Panels sums{room, Panels::stride_for(kLines)};
    StridedProduct product = aimed;
    product.result = Sheet::of(sums);
    product.adds = false;
    for (int64_t line = 0; line < m_; line += kLines, product.left += kLines * a_.m) {
      const auto lines = static_cast<int>(smaller<int64_t>(m_ - line, kLines));
      product.run(lines);
      for (int i = 0; i < lines; ++i) {
        float* y = aimed.result.at(line + i, 0);
        for (int lane = 0; lane < aimed.lanes; ++lane, y += y_.n) *y = *sums.at(i, lane) + (aimed.adds ? *y : 0);
      }
    }
  }

  static constexpr int kMostRuns = 64;

  const Frame& frame_;
  const Instruction& instruction_;
  bool sums_rows_;  ///< which lie in the lanes of both factors
  bool adds_;
  bool in_place_ = false;  ///< whether b is read where it lies
  Factor of_[3];
  int left_ = kA, right_ = kB;
  Matrix y_, a_, b_;
  int64_t m_ = 1, n_ = 1, k_ = 1;
  Walk<3> terms_;     ///< the sum's other loops
  Walk<3> lines_;     ///< the others along which b stays
  Walk<3> products_;  ///< the rest
};

}  // namespace manyfit::cpu::MANYFIT_ISA
