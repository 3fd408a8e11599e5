#pragma once

#include <cstddef>
#include <vector>

#include "lib/engine/cuda/resident/layout.hpp"
#include "lib/engine/cuda/runtime/device.hpp"
#include "lib/program/network.hpp"

namespace manyfit::cuda::resident {

/// Nothing that a plan decides changes the order of a sum in training, so a member's weights do not depend on any of
/// it.
struct Demand {
  size_t batch_size = 1;
  size_t members = 1;
  bool clips = false;
};

/// A layout, with the tables that it should point to once they are on the device.
struct Plan {
  Layout layout;
  std::vector<PlacedLayer> layers;
  std::vector<Tile> tiles;
};

/// The shared memory that a member takes with the smallest chunk, and all that can go elsewhere gone.
size_t least_shared_bytes(const Network& network);

/// That much must fit in a block of `device`.
Plan make_plan(const Network& network, Demand demand, const Device& device);

}  // namespace manyfit::cuda::resident
