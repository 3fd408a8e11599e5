// A warp's tile of a matrix product, from shared memory into registers, in float32 or on tensor cores.
//
// Of each atom a lane holds a square: two neighbouring rows by two neighbouring columns. Each result is summed in order
// of depth, in the same way whatever the size of its tile.
#pragma once

#include "lib/engine/cuda/common/sizes.hpp"
#include "lib/engine/cuda/common/vector_math.cuh"

namespace manyfit::cuda {

/// One side of a product, as lines to be multiplied with the other side's: rows of the left, columns of the right.
/// `kContiguous` says whether a line's entries are neighbours in memory; if not, the lines are.
template <bool kContiguous>
struct Lines {
  const float* first;
  int stride;

  __device__ __forceinline__ const float* at(int line, int depth) const {
    return kContiguous ? first + line * stride + depth : first + depth * stride + line;
  }

  /// The same lines, counted from another corner.
  __device__ __forceinline__ Lines from(int line, int depth) const { return {at(line, depth), stride}; }

  /// The first `kDepth` entries of the lines `line` and `line + 1`, with the widest loads that their order allows.
  template <int kDepth>
  __device__ __forceinline__ void read_two(int line, Floats<kDepth>& upper, Floats<kDepth>& lower) const {
    if constexpr (kContiguous) {
      upper = load<kDepth>(at(line, 0));
      lower = load<kDepth>(at(line + 1, 0));
    } else {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        const Pair both = load<2>(at(line, k));
        upper.at[k] = both.at[0];
        lower.at[k] = both.at[1];
      }
    }
  }
};
using RowsOf = Lines<true>;
using ColumnsOf = Lines<false>;

/// A lane's results in a tile of so many atoms down and across.
template <int kDown, int kAcross = kDown>
struct Sums {
  int row;  ///< of the lane's first result, in the whole product
  int column;
  Pair pairs[2 * kDown][kAcross]{};

  __device__ int row_of(int i) const { return row + i / 2 * kAtomRows + i % 2; }

  /// Calls `work(pair, row, column)` for each pair of results.
  template <class Work>
  __device__ __forceinline__ void for_each(Work work) {
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) work(pairs[i][j], row_of(i), column + j * kAtomColumns);
    }
  }
};

struct Fp32 {
  // Lanes that differ in bit 0 read the same columns, and those that differ in bit 1 the same rows. Shared memory then
  // serves a wide load in half the passes.
  __device__ static int row_in_atom(int lane) { return 2 * (lane % 2 + lane / 8 * 2); }
  __device__ static int column_in_atom(int lane) { return 2 * (lane / 2 % 4); }

  /// `depth` is a multiple of kAtomDepth. The loop has `kRounds` of operands in registers, to hide their loads.
  template <int kRounds = 1, int kDown, int kAcross, class Left, class Right>
  __device__ __forceinline__ static void multiply(Sums<kDown, kAcross>& sums, Left left, Right right, int depth) {
    left = left.from(sums.row, 0);
    right = right.from(sums.column, 0);
#pragma unroll kRounds
    for (; depth > 0; depth -= 4) {
      add_four(sums, left, right);
      left = left.from(0, 4);
      right = right.from(0, 4);
    }
  }

 private:
  template <int kDown, int kAcross, class Left, class Right>
  __device__ __forceinline__ static void add_four(Sums<kDown, kAcross>& sums, Left left, Right right) {
    Quad rows[2 * kDown];
    Quad columns[2 * kAcross];
#pragma unroll
    for (int i = 0; i < kDown; ++i) left.read_two(i * kAtomRows, rows[2 * i], rows[2 * i + 1]);
#pragma unroll
    for (int j = 0; j < kAcross; ++j) right.read_two(j * kAtomColumns, columns[2 * j], columns[2 * j + 1]);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i) {
#pragma unroll
        for (int j = 0; j < 2 * kAcross; ++j) {
          float& sum = sums.pairs[i][j / 2].at[j % 2];
          sum = mul_add(rows[i].at[k], columns[j].at[k], sum);
        }
      }
    }
  }
};

/// The instruction's rows g and g + 8 stand for our rows 2g and 2g + 1, and its depths t and t + 4 for our 2t and 2t
/// + 1. Renumbering both sides alike leaves the product as it is, and lets operands load in pairs in either order.
struct Tf32 {
  __device__ static int row_in_atom(int lane) { return 2 * (lane / 4); }
  __device__ static int column_in_atom(int lane) { return 2 * (lane % 4); }

  template <int kRounds = 2, int kDown, int kAcross, class Left, class Right>
  __device__ __forceinline__ static void multiply(Sums<kDown, kAcross>& sums, Left left, Right right, int depth) {
    // The lane's square has its column at 2t and its row at 2g, within their atoms.
    const int own_depth = sums.column % kAtomColumns;
    left = left.from(sums.row, own_depth);
    right = right.from(sums.column - own_depth + sums.row % kAtomRows / 2, own_depth);
#pragma unroll kRounds
    for (; depth > 0; depth -= kAtomDepth) {
      uint32_t b[kAcross][2];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const Pair column = read_one(right, j * kAtomColumns);
        b[j][0] = to_tf32(column.at[0]);
        b[j][1] = to_tf32(column.at[1]);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        Pair upper;
        Pair lower;
        left.read_two(i * kAtomRows, upper, lower);
        const uint32_t a[]{to_tf32(upper.at[0]), to_tf32(lower.at[0]), to_tf32(upper.at[1]), to_tf32(lower.at[1])};
#pragma unroll
        for (int j = 0; j < kAcross; ++j) add_atom(sums.pairs[2 * i][j], sums.pairs[2 * i + 1][j], a, b[j]);
      }
      left = left.from(0, kAtomDepth);
      right = right.from(0, kAtomDepth);
    }
  }

 private:
  __device__ __forceinline__ static Pair read_one(RowsOf lines, int line) { return load<2>(lines.at(line, 0)); }
  __device__ __forceinline__ static Pair read_one(ColumnsOf lines, int line) {
    return {{*lines.at(line, 0), *lines.at(line, 1)}};
  }

  __device__ __forceinline__ static void add_atom(Pair& upper, Pair& lower, const uint32_t (&a)[4],
                                                  const uint32_t (&b)[2]) {
    float c[4]{upper.at[0], upper.at[1], lower.at[0], lower.at[1]};
    mma_tf32(c, a, b);
    upper = {{c[0], c[1]}};
    lower = {{c[2], c[3]}};
  }
};

}  // namespace manyfit::cuda
