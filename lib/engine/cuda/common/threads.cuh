// What threads do together.
#pragma once

#include "lib/engine/cuda/common/sizes.hpp"
#include "lib/engine/cuda/runtime/intrinsics.cuh"

namespace manyfit::cuda {

constexpr unsigned kAllLanes = 0xFFFFFFFF;

/// Over each `kLanes` neighbours, which all get the same sum, to the bit.
template <int kLanes = kWarp>
__device__ __forceinline__ double warp_sum(double value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

/// The threads that work on one member: a whole block, or one warp of it.
struct Team {
  static constexpr size_t kSumBytes = kWarp * sizeof(double);

  int rank;
  int size;

  __device__ static Team block() { return {static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)}; }

  __device__ int lane() const { return rank % kWarp; }
  __device__ int warp() const { return rank / kWarp; }
  __device__ int warps() const { return size / kWarp; }

  __device__ void sync() const {
    if (size == kWarp) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  /// `scratch` is shared memory with room for a number from each warp. It is in use until the next sync().
  __device__ double sum(double value, double* scratch) const {
    value = warp_sum(value);
    if (lane() == 0) scratch[warp()] = value;
    sync();
    return warp_sum(lane() < warps() ? scratch[lane()] : 0);
  }
};

}  // namespace manyfit::cuda
