// The backend of a build without CUDA.
#include "lib/core/fail.hpp"
#include "lib/engine/cuda/cuda_backend.hpp"
#include "lib/engine/cuda/in_sight.hpp"

namespace manyfit::cuda {

Presence presence() {
  const bool wasted = gpu_is_in_sight();
  return {.problem = fmt::format("{} manyfit was built without CUDA. Build it again with nvcc 12 or newer on the PATH: "
                                 "`MANYFIT_CUDA=ON ./run ...`, or -DMANYFIT_CUDA=ON for CMake.",
                                 wasted ? "The machine has an NVIDIA GPU, but this" : "This"),
          .fault = wasted};
}

Backend choose(int /*index*/, EngineKind /*engine*/, Precision /*precision*/, const Workload& /*workload*/) {
  refuse("{}", presence().problem);
}

AllReduce link(const std::vector<int>& /*gpus*/, const World& /*ranks*/) { return {}; }

std::vector<Backend> backends() { return {}; }

std::vector<DeviceDescription> describe() { return {{"cuda", presence().problem, false}}; }

}  // namespace manyfit::cuda
