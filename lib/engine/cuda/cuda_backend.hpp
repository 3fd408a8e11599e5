// NVIDIA GPUs as devices. Nothing here needs CUDA's headers, and a build without them has none to offer.
#pragma once

#include <string>
#include <vector>

#include "lib/engine/backend.hpp"

namespace manyfit::cuda {

struct Presence {
  std::vector<int> usable{};
  std::string problem{};  ///< why there is none, as a sentence
  bool fault = false;     ///< whether the machine seems meant to have one, so that the user should hear of it
};

/// Starts the driver, after which a forked child cannot use CUDA, but no GPU.
Presence presence();

/// Refuses what GPU `index` cannot do, except that it answers with fp32 for a precision that it lacks.
Backend choose(int index, EngineKind engine, Precision precision, const Workload& workload);

/// Through NCCL, for this process's GPUs and those of the other ranks. Empty where that cannot be had.
AllReduce link(const std::vector<int>& gpus, const World& ranks);

std::vector<Backend> backends();
std::vector<DeviceDescription> describe();

}  // namespace manyfit::cuda
