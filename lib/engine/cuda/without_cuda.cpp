// The whole of this folder in a build without CUDA.
#include "lib/core/fail.hpp"
#include "lib/engine/cuda/cuda_backend.hpp"

namespace manyfit::cuda {

Presence presence() {
  return {.problem = "This manyfit was built without CUDA. Build it again with nvcc 12 or newer on the PATH."};
}

Backend choose(int /*index*/, EngineKind /*engine*/, Precision /*precision*/, const Workload& /*workload*/) {
  refuse("{}", presence().problem);
}

Link link(const std::vector<int>& /*gpus*/, const World& /*ranks*/) { return {}; }

std::vector<Backend> backends() { return {}; }

std::vector<DeviceDescription> describe() { return {{"cuda", presence().problem, false}}; }

}  // namespace manyfit::cuda
