// A warp's tile of a matrix product, from shared memory into registers, in float32 or on tensor cores.
//
// Of each atom a lane holds a square: two neighbouring rows by two neighbouring columns. Each result is summed in order
// of depth, in the same way whatever the size of its tile.
#pragma once

#include "lib/engine/cuda/common/vector_math.cuh"
#include "lib/engine/cuda/fused/layout.hpp"

namespace manyfit::cuda::fused {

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

/// A lane's results in a tile of kAtoms x kAtoms atoms.
template <int kAtoms>
struct Sums {
  int row;  ///< of the lane's first result, in the whole product
  int column;
  Pair pairs[2 * kAtoms][kAtoms]{};

  __device__ int row_of(int i) const { return row + i / 2 * kAtomRows + i % 2; }

  /// Calls `work(pair, row, column)` for each pair of results.
  template <class Work>
  __device__ __forceinline__ void for_each(Work work) {
#pragma unroll
    for (int i = 0; i < 2 * kAtoms; ++i) {
#pragma unroll
      for (int j = 0; j < kAtoms; ++j) work(pairs[i][j], row_of(i), column + j * kAtomColumns);
    }
  }
};

struct Fp32 {
  // Lanes that differ in bit 0 read the same columns, and those that differ in bit 1 the same rows. Shared memory then
  // serves a wide load in half the passes.
  __device__ static int row_in_atom(int lane) { return 2 * (lane % 2 + lane / 8 * 2); }
  __device__ static int column_in_atom(int lane) { return 2 * (lane / 2 % 4); }

  /// `depth` is a multiple of kAtomDepth.
  template <int kAtoms, class Left, class Right>
  __device__ __forceinline__ static void multiply(Sums<kAtoms>& sums, Left left, Right right, int depth) {
    left = left.from(sums.row, 0);
    right = right.from(sums.column, 0);
#pragma unroll 1  // a second round of operands would spill the training kernel's registers
    for (; depth > 0; depth -= 4) {
      add_four(sums, left, right);
      left = left.from(0, 4);
      right = right.from(0, 4);
    }
  }

 private:
  template <int kAtoms, class Left, class Right>
  __device__ __forceinline__ static void add_four(Sums<kAtoms>& sums, Left left, Right right) {
    Quad rows[2 * kAtoms];
    Quad columns[2 * kAtoms];
#pragma unroll
    for (int atom = 0; atom < kAtoms; ++atom) {
      left.read_two(atom * kAtomRows, rows[2 * atom], rows[2 * atom + 1]);
      right.read_two(atom * kAtomColumns, columns[2 * atom], columns[2 * atom + 1]);
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int i = 0; i < 2 * kAtoms; ++i) {
#pragma unroll
        for (int j = 0; j < 2 * kAtoms; ++j) {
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

  template <int kAtoms, class Left, class Right>
  __device__ __forceinline__ static void multiply(Sums<kAtoms>& sums, Left left, Right right, int depth) {
    // The lane's square has its column at 2t and its row at 2g, within their atoms.
    const int own_depth = sums.column % kAtomColumns;
    left = left.from(sums.row, own_depth);
    right = right.from(sums.column - own_depth + sums.row % kAtomRows / 2, own_depth);
#pragma unroll 2
    for (; depth > 0; depth -= kAtomDepth) {
      uint32_t a[kAtoms][4];
      uint32_t b[kAtoms][2];
#pragma unroll
      for (int atom = 0; atom < kAtoms; ++atom) {
        Pair upper;
        Pair lower;
        left.read_two(atom * kAtomRows, upper, lower);
        const Pair column = read_one(right, atom * kAtomColumns);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          a[atom][2 * half] = to_tf32(upper.at[half]);
          a[atom][2 * half + 1] = to_tf32(lower.at[half]);
          b[atom][half] = to_tf32(column.at[half]);
        }
      }
#pragma unroll
      for (int i = 0; i < kAtoms; ++i) {
#pragma unroll
        for (int j = 0; j < kAtoms; ++j) add_atom(sums.pairs[2 * i][j], sums.pairs[2 * i + 1][j], a[i], b[j]);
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

}  // namespace manyfit::cuda::fused
