#pragma once

#include <cstddef>

#include <cublas_v2.h>

#include "lib/engine/cuda/common/views.hpp"
#include "lib/engine/cuda/runtime/buffer.hpp"
#include "lib/engine/cuda/runtime/device.hpp"

namespace manyfit::cuda {

struct Factor {
  Matrices matrices;
  bool transposed = false;
};

/// result[rows, columns] = left[rows, depth] right[depth, columns], for each task.
struct Product {
  Matrices result;
  Factor left;
  Factor right;
  int rows;
  int columns;
  int depth;
  bool accumulates = false;  ///< whether to add to the result
};

/// Row-major matrix products over the member axis, on one stream.
class BatchedProducts {
 public:
  /// `device` must be selected.
  BatchedProducts(const Device& device, cudaStream_t stream, bool tf32, size_t workspace_bytes);

  void enqueue(const Product& product, size_t tasks) const;

 private:
  cublasHandle_t handle_;  ///< the device's: a sweep has hundreds of stacks, and each handle takes megabytes
  cudaStream_t stream_;
  cublasMath_t math_;
  DeviceBuffer<std::byte> workspace_;  ///< our own, since a graph keeps its address and runs beside other streams
};

}  // namespace manyfit::cuda
