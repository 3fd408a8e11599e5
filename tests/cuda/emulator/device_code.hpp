// Included ahead of a .cu file, this lets the C++ compiler build it for the emulator.
#pragma once

#include <bit>
#include <cstdint>
#include <typeinfo>

#include <cuda_runtime_api.h>

#include "lib/engine/cuda/runtime/intrinsics.cuh"
#include "tests/cuda/emulator/threads.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __forceinline__
#define __forceinline__ inline

#define threadIdx (emulator::thread_index())
#define blockIdx (emulator::block_index())
#define blockDim (emulator::block_size())
#define gridDim (emulator::grid_size())

inline void __syncthreads() { emulator::sync_block(); }
inline void __syncwarp() { emulator::sync_warp(); }
inline int __clz(int value) { return std::countl_zero(static_cast<uint32_t>(value)); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  if constexpr (sizeof(T) == sizeof(uint64_t)) {
    return std::bit_cast<T>(emulator::shuffle(mask, std::bit_cast<uint64_t>(value), lane));
  } else {
    return std::bit_cast<T>(static_cast<uint32_t>(emulator::shuffle(mask, std::bit_cast<uint32_t>(value), lane)));
  }
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, static_cast<int>(emulator::lane_index()) ^ distance);
}
// NOLINTEND(readability-identifier-naming)

/// Until the thread waits, what it copies to is NaN.
template <int kCount>
void manyfit::cuda::copy_async(float* to, const float* from) {
  struct alignas(kCount * sizeof(float)) Floats {
    float at[kCount];
  };
  const Floats values = *reinterpret_cast<const Floats*>(from);
  Floats unknown;
  for (float& value : unknown.at) value = __builtin_nanf("");
  *reinterpret_cast<Floats*>(to) = unknown;
  for (int i = 0; i < kCount; ++i) emulator::defer_store(to + i, values.at[i]);
}

template <class Arguments>
const void* manyfit::cuda::entry_point(void (*kernel)(Arguments)) {
  const auto call = [](const void* entry, const void* arguments) {
    reinterpret_cast<void (*)(Arguments)>(const_cast<void*>(entry))(*static_cast<const Arguments*>(arguments));
  };
  return emulator::register_kernel(
      {reinterpret_cast<const void*>(kernel), sizeof(Arguments), call, typeid(Arguments).name()});
}
