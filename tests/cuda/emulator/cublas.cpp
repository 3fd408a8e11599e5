// The part of cuBLAS that the stacked engine uses, behind NVIDIA's own prototypes, and in place of its loader.
#include <cstdint>
#include <list>

#include "lib/engine/cuda/stacked/cublas_library.hpp"
#include "tests/cuda/emulator/device_memory.hpp"
#include "tests/cuda/emulator/streams.hpp"
#include "tests/cuda/emulator/tensor_core.hpp"

using emulator::require;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names
struct cublasContext {
  int gpu;
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace {

cublasStatus_t status_of(const std::function<void()>& call) {
  const cudaError_t status = emulator::answer(call);
  if (status == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
  return status == cudaErrorInvalidValue ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_EXECUTION_FAILED;
}

/// A batch of column-major matrices, as a product sees them.
struct Operand {
  const float* data;
  bool transposed;
  int rows;
  int columns;
  int leading;
  long long stride;

  size_t index(int batch, int row, int column) const {
    return batch * stride + (transposed ? int64_t{row} * leading + column : int64_t{column} * leading + row);
  }
  bool well_formed() const {
    return rows > 0 && columns > 0 && leading >= (transposed ? columns : rows) && stride >= 0;
  }
  size_t extent(int batches) const { return index(batches - 1, rows - 1, columns - 1) + 1; }
  /// Two batches may lie between each other's matrices.
  bool overlaps(const Operand& other, int batches) const {
    if (data >= other.data + other.extent(batches) || other.data >= data + extent(batches)) return false;
    if (stride != other.stride || stride == 0) return true;
    const auto ahead = static_cast<size_t>(((other.data - data) % stride + stride) % stride);
    return ahead < extent(1) || ahead + other.extent(1) > static_cast<size_t>(stride);
  }
};

struct Gemm {
  Operand a, b, c;
  float alpha, beta;
  int batches;
  bool tf32;
  int gpu;

  void operator()() const {
    for (const Operand& operand : {a, b, c}) {
      require(emulator::on_device(gpu, operand.data, operand.extent(batches) * sizeof(float)), cudaErrorIllegalAddress,
              "cuBLAS is given a matrix that is not within one of its GPU's allocations");
    }
    for (int batch = 0; batch < batches; ++batch) {
      for (int column = 0; column < c.columns; ++column) {
        for (int row = 0; row < c.rows; ++row) {
          float sum = 0;
          for (int k = 0; k < a.columns; ++k) {
            sum += narrow(a.data[a.index(batch, row, k)]) * narrow(b.data[b.index(batch, k, column)]);
          }
          float& result = const_cast<float*>(c.data)[c.index(batch, row, column)];
          result = beta == 0 ? alpha * sum : alpha * sum + beta * result;
        }
      }
    }
    emulator::activity().products += batches;
  }

  float narrow(float value) const { return tf32 ? emulator::tf32_value(emulator::round_to_tf32(value)) : value; }
};

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return status_of([&] {
    emulator::wait_for_all_streams();
    static std::list<cublasContext> handles;
    *handle = &handles.emplace_back(cublasContext{emulator::current_gpu()});
  });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return status_of([&] {
    handle->stream = stream;
    handle->has_workspace = false;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  return status_of([&] {
    require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0 && emulator::on_device(handle->gpu, workspace, bytes),
            cudaErrorInvalidValue, "cuBLAS's workspace must be its GPU's memory, aligned to 256 bytes");
    handle->has_workspace = true;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return status_of([&] { handle->math = mode; });
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t a_operation,
                                         cublasOperation_t b_operation, int m, int n, int k, const float* alpha,
                                         const float* a, int lda, long long a_stride, const float* b, int ldb,
                                         long long b_stride, const float* beta, float* c, int ldc, long long c_stride,
                                         int batches) {
  return status_of([&] {
    require(handle->gpu == emulator::current_gpu(), cudaErrorInvalidDevice, "the handle is not the selected GPU's");
    require(emulator::on_host(alpha) && emulator::on_host(beta), cudaErrorInvalidValue,
            "alpha and beta are the host's");
    const bool tf32 =
        handle->math == CUBLAS_TF32_TENSOR_OP_MATH && emulator::machine().gpus[handle->gpu].capability >= 80;
    const Gemm gemm{{a, a_operation != CUBLAS_OP_N, m, k, lda, a_stride},
                    {b, b_operation != CUBLAS_OP_N, k, n, ldb, b_stride},
                    {c, false, m, n, ldc, c_stride},
                    *alpha,
                    *beta,
                    batches,
                    tf32,
                    handle->gpu};
    require(gemm.a.well_formed() && gemm.b.well_formed() && gemm.c.well_formed(), cudaErrorInvalidValue,
            "a matrix is empty, or its leading dimension is less than its height");
    require(batches > 0 && batches <= 65535, cudaErrorInvalidValue, "a batch must have from 1 to 65,535 products");
    require((batches == 1 || static_cast<size_t>(c_stride) >= gemm.c.extent(1)) && !gemm.c.overlaps(gemm.a, batches) &&
                !gemm.c.overlaps(gemm.b, batches),
            cudaErrorInvalidValue, "a product's results overlap each other or its factors");
    require(handle->has_workspace || !emulator::is_capturing(handle->stream), cudaErrorStreamCaptureUnsupported,
            "a captured product has no workspace of its own; cublasSetStream resets it");
    emulator::enqueue(handle->stream, gemm);
  });
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return cudaGetErrorString(cudaErrorUnknown); }
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

const manyfit::cuda::CublasLibrary& manyfit::cuda::cublas_library() {
  static const CublasLibrary library{emulator::machine().has_cublas ? "" : "The emulated machine has no libcublas.so.",
                                     cublasCreate_v2,
                                     cublasSetStream_v2,
                                     cublasSetWorkspace_v2,
                                     cublasSetMathMode,
                                     cublasSgemmStridedBatched,
                                     cublasGetStatusString};
  return library;
}
