// A member's rows and activations, as all engines' kernels use them.
#pragma once

#include "lib/engine/cuda/common/sizes.hpp"
#include "lib/engine/cuda/common/views.hpp"
#include "lib/engine/cuda/runtime/intrinsics.cuh"
#include "lib/engine/member.hpp"
#include "lib/math/activation.hpp"

namespace manyfit::cuda {

/// The rows that a pass goes through in order, unless it takes a member's next batch.
__device__ inline Rows listed_rows(const MemberTask& task, const Pass& pass) {
  return pass.in_shards ? task.shard.rows : task.member.validation_rows();
}

__device__ inline bool takes_next_batch(const Pass& pass) { return pass.training && !pass.in_shards; }

__device__ inline Batch batch_of(const MemberTask& task, const Pass& pass) {
  if (takes_next_batch(pass)) return task.member.next_batch();
  const uint32_t count = listed_rows(task, pass).count;
  return {0, pass.first_row, smaller(count - smaller(pass.first_row, count), static_cast<uint32_t>(pass.rows))};
}

/// The dataset's number for the row at `index` in that batch.
__device__ inline uint32_t row_of(const MemberTask& task, const Pass& pass, Batch batch, uint32_t index) {
  const Member& member = task.member;
  return takes_next_batch(pass) ? member.training_row(member.order(batch.epoch), batch.first + index)
                                : listed_rows(task, pass)[batch.first + index];
}

/// One of the dataset's tables of floats, as a member sees it.
struct Table {
  const float* values;
  int width;
  const Rescale* rescale = nullptr;

  __device__ static Table inputs(const Dataset& data, int width, const Member& member) {
    return {data.x.floats + member.data_start.x, width, member.rescale};
  }
  __device__ static Table targets(const Dataset& data, int inputs, const Member& member) {
    return {data.y + member.data_start.y, data.y_columns,
            member.rescale == nullptr ? nullptr : member.rescale + inputs};
  }

  __device__ const float* at(size_t row, int column) const { return values + row * width + column; }
  __device__ Rescale scaling(int column) const { return rescale == nullptr ? Rescale{} : rescale[column]; }
};

__device__ __forceinline__ float rescaled(float value, Rescale by) { return mul_add(value, by.scale, by.shift); }

/// One copy of all the activations' code, for unrolled loops. Every lane takes the same branch.
__device__ inline __attribute__((noinline)) Activated<float> activate_any(Activation activation, float x) {
  Activated<float> result{};
  with_activation(activation, [&](auto formula) { result = formula(x); });
  return result;
}

}  // namespace manyfit::cuda
