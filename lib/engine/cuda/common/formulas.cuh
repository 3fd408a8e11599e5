// A member's rows and activations, as both engines' kernels use them.
#pragma once

#include "lib/engine/cuda/runtime/intrinsics.cuh"
#include "lib/engine/member.hpp"
#include "lib/math/activation.hpp"

namespace manyfit::cuda {

/// One of the dataset's tables, as a member sees it.
struct Table {
  const float* values;
  int width;
  const Rescale* rescale = nullptr;

  __device__ static Table inputs(const Dataset& data, int width, const Member& member) {
    return {data.x, width, member.rescale};
  }
  __device__ static Table targets(const Dataset& data, int inputs, const Member& member) {
    return {data.y, data.y_columns, member.rescale == nullptr ? nullptr : member.rescale + inputs};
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
