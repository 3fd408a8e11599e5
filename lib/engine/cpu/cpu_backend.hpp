// The CPU as a device.
#pragma once

#include <vector>

#include "lib/engine/backend.hpp"
#include "lib/engine/cpu/fused/kernels.hpp"

namespace manyfit::cpu {

Backend choose(EngineKind engine, Precision precision);
Backend fused_backend(const Kernels& kernels);
/// The reference first.
std::vector<Backend> backends();
DeviceDescription describe();

}  // namespace manyfit::cpu
