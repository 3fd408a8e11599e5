// What the engines' kernels are handed. Every pointer here is to device memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include <cuda_runtime_api.h>

#include "lib/engine/member.hpp"

namespace manyfit::cuda {

/// Where and how to launch a kernel that has its own matrix products.
struct Queue {
  cudaStream_t stream;
  bool tf32;
  size_t shared_limit;  ///< the device's, in bytes for a block
};

/// One member's part in one call of an engine.
struct MemberTask {
  Member member;    ///< with its row lists and scaling on the device
  size_t position;  ///< of its vectors in the stack
  int64_t steps = 0;
  LossSum loss{};  ///< summed over rows, between the kernels of a step or a validation
  BatchShard shard{};
  const GroupSettings* groups = nullptr;
  double* records = nullptr;
};

/// The rows on their way through the network. A recorded step keeps these values, so all that changes from one step to
/// the next is read from the tasks.
struct Pass {
  MemberTask* tasks;
  size_t count;
  int rows;
  bool training;           ///< if so, data comes from each member's next batch, and otherwise from its validation rows
  uint32_t first_row = 0;  ///< the first row's place among the validation rows, or in the caller's batch
  bool in_shards = false;  ///< if so, a training pass has each task's shard, from `first_row` on
};

/// One vector for each member of a stack. Each starts on a 256-byte boundary, and is padded with zeros up to the next.
struct Vectors {
  float* data = nullptr;
  size_t stride = 0;

  MANYFIT_INLINE float* operator[](size_t position) const { return data + position * stride; }
};

/// The vectors that an optimizer works on.
struct State {
  Vectors weights{};
  Vectors first_moment{};
  Vectors second_moment{};
  Vectors gradient{};
  Vectors average{};
};

/// One row-major matrix for each task. With a task stride of zero they all have the same one.
struct Matrices {
  float* data = nullptr;
  int row_stride = 0;
  size_t task_stride = 0;

  MANYFIT_INLINE float* row(size_t task, size_t index) const { return data + task * task_stride + index * row_stride; }
  MANYFIT_INLINE Matrices from_row(size_t index) const {
    return {data == nullptr ? nullptr : row(0, index), row_stride, task_stride};
  }
};

/// A batch that the caller supplied.
struct OpenBatch {
  size_t rows = 0;
  Matrices inputs{};
  Matrices outputs{};          ///< on the way back, their gradient, which may be overwritten
  Matrices input_gradients{};  ///< null if they are not wanted
  bool training = false;       ///< whether dropout applies

  OpenBatch from_row(size_t index) const {
    return {rows - index, inputs.from_row(index), outputs.from_row(index), input_gradients.from_row(index), training};
  }
};

}  // namespace manyfit::cuda
