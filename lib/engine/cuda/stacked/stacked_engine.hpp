#pragma once

#include <memory>

#include "lib/engine/cuda/common/device_engine.hpp"

namespace manyfit::cuda {

/// Members step together: cuBLAS products over the member axis and kernels between them, replayed as a graph.
std::unique_ptr<Engine> make_stacked_engine(StackSpec spec, const Device& device, bool tf32);

Footprint stacked_footprint(const Network& network, size_t batch_size, bool in_shards);

}  // namespace manyfit::cuda
