#pragma once

#include <memory>
#include <string>

#include "lib/engine/cuda/common/device_engine.hpp"

namespace manyfit::cuda {

/// A member stays in one block's shared memory for a whole segment. Refuses a network that does not fit there.
std::unique_ptr<Engine> make_resident_engine(StackSpec spec, const Device& device, bool tf32);

/// It has only plain dense layers, and mse or cross-entropy without weights or smoothing.
bool in_resident_scope(const Network& network);

Footprint resident_footprint(const Network& network, size_t batch_size, const Device& device);

/// Whether the network fits, but leaves room for so few rows of a batch at once that it is better off in slices.
bool resident_is_cramped(const Network& network, size_t batch_size, const Device& device);

/// Why the device cannot take a step of this network, as a clause; empty if it can.
std::string resident_obstacle(const Network& network, size_t batch_size, const Device& device);

}  // namespace manyfit::cuda
