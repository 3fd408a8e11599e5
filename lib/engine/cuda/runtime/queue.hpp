#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

namespace manyfit::cuda {

/// Where and how to launch a kernel that has its own matrix products.
struct Queue {
  cudaStream_t stream;
  bool tf32;
  size_t shared_limit;  ///< the device's, in bytes for a block
};

}  // namespace manyfit::cuda
