// Tiny kernels, most of them wrong, for testing the emulator itself.
#pragma once

#include <cstddef>
#include <cstdint>

#include <cuda_runtime_api.h>

namespace emulator {

enum class Deed : uint8_t {
  add,               ///< *address += value
  read_shared,       ///< *address = shared memory at `value`
  read_quad,         ///< *address = the squared norm of four floats from there, read at once
  reverse,           ///< address[thread] = the opposite thread's number, passed through shared memory
  barrier_for_some,  ///< only the first warp comes to a barrier
  shuffle_for_some,  ///< only the first lane comes to a shuffle
};

struct Probe {
  Deed deed;
  float* address = nullptr;
  int value = 0;
};

struct ProbeShape {
  dim3 grid{1};
  unsigned threads = 1;
  size_t shared_bytes = 0;
};

cudaError_t launch_probe(Probe probe, ProbeShape shape, cudaStream_t stream);
cudaError_t allow_probe_shared_memory(int bytes);

}  // namespace emulator
