#pragma once

#include <cstddef>

#include "lib/engine/cuda/runtime/intrinsics.cuh"
#include "lib/engine/cuda/runtime/status.hpp"

namespace manyfit::cuda {

/// Only x may exceed 65,535, so members go there.
struct Grid {
  size_t x = 1;
  size_t y = 1;
  size_t z = 1;
  int threads = 256;
  size_t shared_bytes = 0;
};

/// Every kernel takes one struct, by value.
template <class Arguments>
void launch(void (*kernel)(Arguments), Grid grid, cudaStream_t stream, Arguments arguments) {
  void* pointers[]{&arguments};
  const dim3 blocks(static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y), static_cast<unsigned>(grid.z));
  check(cudaLaunchKernel(entry_point(kernel), blocks, dim3(grid.threads), pointers, grid.shared_bytes, stream),
        "launch a kernel");
}

/// The opt-in that a launch with more than 48 KiB needs, for the selected device. The limit belongs to the kernel, and
/// other threads launch it too: always pass the device's own.
template <class Arguments>
void allow_shared_memory(void (*kernel)(Arguments), size_t bytes) {
  check(cudaFuncSetAttribute(entry_point(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "reserve shared memory");
}

}  // namespace manyfit::cuda
