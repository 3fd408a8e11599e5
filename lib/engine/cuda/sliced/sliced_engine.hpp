#pragma once

#include <memory>
#include <string>

#include "lib/engine/cuda/common/device_engine.hpp"

namespace manyfit::cuda {

/// Many blocks share each member's batch, and a step is two launches. The network must have no obstacle.
std::unique_ptr<Engine> make_sliced_engine(StackSpec spec, const Device& device, bool tf32);

Footprint sliced_footprint(const Network& network, size_t batch_size);

/// Why the device cannot take this network in slices, as a clause; empty if it can.
std::string sliced_obstacle(const Network& network, const Device& device);

}  // namespace manyfit::cuda
