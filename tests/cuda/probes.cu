#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/common/vector_math.cuh"
#include "tests/cuda/probes.hpp"

namespace emulator {
namespace {

namespace cuda = manyfit::cuda;

__global__ void probe_kernel(const Probe probe) {
  float* shared = cuda::shared_memory();
  switch (probe.deed) {
    case Deed::add: *probe.address += static_cast<float>(probe.value); break;
    case Deed::read_shared: *probe.address = shared[probe.value]; break;
    case Deed::read_quad: *probe.address = static_cast<float>(squared_norm(cuda::load<4>(probe.address))); break;
    case Deed::reverse:
      shared[threadIdx.x] = static_cast<float>(threadIdx.x);
      __syncthreads();
      probe.address[threadIdx.x] = shared[blockDim.x - 1 - threadIdx.x];
      break;
    case Deed::barrier_for_some:
      if (threadIdx.x < cuda::kWarp) __syncthreads();
      break;
    case Deed::shuffle_for_some:
      if (threadIdx.x == 0) cuda::warp_sum(1);
      break;
  }
}

}  // namespace

cudaError_t launch_probe(Probe probe, ProbeShape shape, cudaStream_t stream) {
  void* arguments[]{&probe};
  return cudaLaunchKernel(cuda::entry_point(probe_kernel), shape.grid, shape.threads, arguments, shape.shared_bytes,
                          stream);
}

cudaError_t allow_probe_shared_memory(int bytes) {
  return cudaFuncSetAttribute(cuda::entry_point(probe_kernel), cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

}  // namespace emulator
