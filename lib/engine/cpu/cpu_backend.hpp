// The CPU as a device.
#pragma once

#include <vector>

#include "lib/engine/backend.hpp"

namespace manyfit::cpu {

Backend choose(EngineKind engine, Precision precision);
std::vector<Backend> backends();
DeviceDescription describe();

}  // namespace manyfit::cpu
