// NCCL is loaded when it is first needed. Its few declarations are here, so that building needs none.
#pragma once

#include <array>
#include <cstddef>

#include <cuda_runtime_api.h>

namespace manyfit::cuda {

/// NCCL 2. Each function returns 0 on success.
struct NcclLibrary {
  struct Communicator;
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  static constexpr int kFloat32 = 7;
  static constexpr int kSum = 0;

  int (*get_unique_id)(UniqueId*) = nullptr;
  int (*init_rank)(Communicator**, int ranks, UniqueId, int rank) = nullptr;
  int (*group_start)() = nullptr;
  int (*group_end)() = nullptr;
  int (*all_reduce)(const void* from, void* to, size_t count, int type, int operation, Communicator*,
                    cudaStream_t) = nullptr;
  const char* (*error_string)(int) = nullptr;
};

/// Null where it is absent.
const NcclLibrary* nccl_library();

}  // namespace manyfit::cuda
