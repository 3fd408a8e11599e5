#include "lib/engine/cuda/runtime/buffer.hpp"

#include <fmt/format.h>

#include "lib/core/memory.hpp"
#include "lib/engine/cuda/runtime/selection.hpp"
#include "lib/engine/cuda/runtime/status.hpp"

namespace manyfit::cuda {

Allocation allocate(size_t bytes) {
  const Release release{selected_context()};
  const auto lock = exclusive_access();
  void* memory = nullptr;
  if (const cudaError_t status = cudaMalloc(&memory, bytes); status != cudaSuccess) {
    check(status, fmt::format("allocate another {}", format_bytes(static_cast<double>(bytes))).c_str());
  }
  return {memory, release};
}

void Release::operator()(void* memory) const noexcept {
  release_in(owner, [&] { return cudaFree(memory); });
}

}  // namespace manyfit::cuda
