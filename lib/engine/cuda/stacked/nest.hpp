// An instruction as the stacked engine's kernels take it. Task i has position i.
//
// All members' tensors have room for the rows of the pass. Past a member's own rows every kernel writes zeros, so that
// one matrix product serves them all.
#pragma once

#include "lib/engine/cuda/common/views.hpp"
#include "lib/program/instruction.hpp"

namespace manyfit::cuda {

/// An operand of all tasks.
struct Tensors {
  float* first = nullptr;
  size_t task_stride = 0;
  int64_t strides[program::kMaxRank]{};

  MANYFIT_INLINE float* of(size_t task) const { return first + task * task_stride; }
};

/// Each task's workspace has, after the facts, how many of the pass's rows are its own.
constexpr int kOwnRows = 8;

struct Nest {
  Pass pass;
  Vectors workspace;
  program::Loops loops;       ///< for the rows of the pass
  int row_loops = 0;          ///< which come first
  unsigned reduced_rows = 0;  ///< a bit for each of those that has been taken out

  /// Takes out the loops along which `result` does not move, as a nest of their own.
  program::Loops take_reduced(const Tensors& result) {
    for (int axis = 0; axis < row_loops; ++axis) reduced_rows |= result.strides[axis] == 0 ? 1U << axis : 0;
    return loops.take_reduced(result.strides);
  }

  MANYFIT_INLINE bool is_reduced(int row_loop) const { return (reduced_rows >> row_loop & 1) != 0; }
  MANYFIT_INLINE int64_t own_rows(size_t task) const { return reinterpret_cast<const int*>(workspace[task])[kOwnRows]; }
};

/// One turn of a nest of loops, by its number.
struct Turn {
  int rank;
  int64_t index[program::kMaxRank]{};

  MANYFIT_INLINE Turn(const program::Loops& loops, int64_t number) : rank(loops.rank) {
    for (int axis = rank - 1; axis > 0; number /= loops.extents[axis--]) index[axis] = number % loops.extents[axis];
    index[0] = number;
  }

  MANYFIT_INLINE int64_t offset(const Tensors& in) const {
    int64_t sum = 0;
    for (int axis = 0; axis < rank; ++axis) sum += index[axis] * in.strides[axis];
    return sum;
  }
  /// For a member with so many rows.
  MANYFIT_INLINE bool is_real(const Nest& nest, int64_t rows) const {
    for (int axis = 0; axis < nest.row_loops; ++axis) {
      if (!nest.is_reduced(axis) && index[axis] >= rows) return false;
    }
    return true;
  }
};

}  // namespace manyfit::cuda
