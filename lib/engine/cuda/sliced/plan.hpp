#pragma once

#include <cstddef>
#include <vector>

#include "lib/engine/cuda/runtime/device.hpp"
#include "lib/engine/cuda/sliced/layout.hpp"
#include "lib/program/network.hpp"

namespace manyfit::cuda::sliced {

/// It follows from the network alone.
struct Plan {
  std::vector<TapedLayer> layers;
  size_t group_floats = 0;    ///< of a tape
  std::vector<Piece> pieces;  ///< the loss's comes first
};
Plan make_plan(const Network& network);

/// The shared memory that the lowest slice takes.
size_t least_shared_bytes(const Network& network);

/// For a pass of `rows` rows through each of `members`. The lowest slice must fit in a block of `device`.
Slicing choose_slicing(const Network& network, size_t members, size_t rows, const Device& device);

}  // namespace manyfit::cuda::sliced
