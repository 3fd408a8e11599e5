#pragma once

#include <memory>
#include <string>

#include "lib/engine/cuda/common/device_engine.hpp"

namespace manyfit::cuda {

/// A member stays in one block's shared memory for a whole segment. Refuses a network that does not fit there.
std::unique_ptr<Engine> make_fused_engine(StackSpec spec, const Device& device, bool tf32);

Footprint fused_footprint(const Network& network, size_t batch_size, const Device& device);

/// Whether the network fits, but leaves room for so few rows of a batch at once that it is better off stacked.
bool fused_is_cramped(const Network& network, size_t batch_size, const Device& device);

/// Why the device cannot take a step of this network, as a clause; empty if it can.
std::string fused_obstacle(const Network& network, size_t batch_size, const Device& device);
/// Refuses the network if there is an obstacle.
void require_fused_fit(const Network& network, size_t batch_size, const Device& device);

}  // namespace manyfit::cuda
