#include "lib/engine/cuda/stacked/batched_products.hpp"

#include <algorithm>
#include <map>

#include "lib/core/fail.hpp"
#include "lib/engine/cuda/runtime/status.hpp"
#include "lib/engine/cuda/stacked/cublas_library.hpp"

namespace manyfit::cuda {
namespace {

void check(cublasStatus_t status, const char* task) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) cuda::check(cudaErrorMemoryAllocation, "run cuBLAS");
  fail("cuBLAS failed to {}: {}. ⟦devices=cpu⟧ avoids the GPU.", task, cublas_library().status_string(status));
}

/// Handles last as long as the process: by the time statics are destroyed, CUDA may have shut down.
cublasHandle_t handle_for(const Device& device) {
  if (!cublas_library().problem.empty()) fail("{}", cublas_library().problem);
  const auto lock = exclusive_access();
  static std::map<int, cublasHandle_t> handles;
  if (!handles.contains(device.index)) {
    cublasHandle_t handle = nullptr;
    check(cublas_library().create(&handle), "start");
    handles[device.index] = handle;
  }
  return handles[device.index];
}

cublasOperation_t operation(const Factor& factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

long long task_stride(const Matrices& matrices) { return static_cast<long long>(matrices.task_stride); }

}  // namespace

BatchedProducts::BatchedProducts(const Device& device, cudaStream_t stream, bool tf32, size_t workspace_bytes)
    : handle_(handle_for(device)),
      stream_(stream),
      math_(tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
      workspace_(workspace_bytes) {}

void BatchedProducts::enqueue(const Product& product, size_t tasks) const {
  const CublasLibrary& cublas = cublas_library();
  const auto lock = exclusive_access();
  check(cublas.set_stream(handle_, stream_), "take a stream");  // this resets the workspace, so it comes first
  check(cublas.set_workspace(handle_, workspace_.data(), workspace_.size()), "take a workspace");
  check(cublas.set_math_mode(handle_, math_), "set the precision");

  constexpr size_t kMaxBatch = 65535;  // cuBLAS puts the batch on a short axis of its grid
  const float alpha = 1;
  const float beta = product.accumulates ? 1 : 0;
  const Matrices& left = product.left.matrices;
  const Matrices& right = product.right.matrices;
  for (size_t first = 0; first < tasks; first += kMaxBatch) {
    // cuBLAS reads columns, so it sees each matrix transposed, and (L R)' = R' L'.
    check(cublas.sgemm_strided_batched(
              handle_, operation(product.right), operation(product.left), product.columns, product.rows, product.depth,
              &alpha, right.row(first, 0), right.row_stride, task_stride(right), left.row(first, 0), left.row_stride,
              task_stride(left), &beta, product.result.row(first, 0), product.result.row_stride,
              task_stride(product.result), static_cast<int>(std::min(kMaxBatch, tasks - first))),
          "multiply matrices");
  }
}

}  // namespace manyfit::cuda
