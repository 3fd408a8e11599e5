// How one member lies in shared memory, and how its products are cut into tiles. The host plans it, the kernels read
// it.
//
// A member's stretch of shared memory holds its Desk, its weights, its activations for one chunk of a batch, and then
// its gradient and moments if there is room. Offsets count floats from the start of that stretch.
#pragma once

#include <cstdint>

#include "lib/engine/cuda/common/regions.hpp"
#include "lib/engine/cuda/common/sizes.hpp"
#include "lib/engine/member.hpp"
#include "lib/program/layer_kernel.hpp"

namespace manyfit::cuda::resident {

constexpr int kMaxThreads = 512;  ///< of a block, which leaves each 128 registers

/// All that one step needs beside the member's vectors.
struct Step {
  int64_t number;
  Batch batch;
  Permutation order;
  Update<float> update;
  bool last;  ///< of the segment
};

/// What a team keeps at hand.
struct alignas(16) Desk {
  /// Working out a step is slow, with its powers in double and its 64-bit divisions, so several lanes do one each.
  static constexpr int kStepsAhead = 16;
  static constexpr int kSums = kMaxThreads / kWarp;

  Member member;
  Step steps[kStepsAhead];
  double sums[kSums];
};
constexpr int kDeskFloats = sizeof(Desk) / sizeof(float);

/// One warp's piece of a product.
struct alignas(8) Tile {
  enum class Kind : uint16_t {
    large,  ///< 2 x 2 atoms
    small,  ///< one atom
    bias    ///< the gradient of a bias for each lane, from `row` on
  };

  Kind kind;
  uint16_t layer;
  uint16_t row;
  uint16_t column;
};

/// The tiles between two barriers.
struct Phase {
  int first = 0;
  int last = 0;
};

struct PlacedLayer {
  LayerKernel layer;

  // Within the padded vector, which is the form that weights, moments and gradient all have here.
  Region weights{};  ///< [outputs, inputs]
  int bias = 0;

  Region inputs{};  ///< [rows, inputs]: the values of the layer before
  Region values{};  ///< [rows, outputs]
  Region deltas{};  ///< [rows, outputs]: the activation's slopes, and then those times the gradient by the values

  Phase forward{};   ///< over `values`
  Phase backward{};  ///< over `inputs`
};

struct Layout {
  static constexpr int kWeights = kDeskFloats;

  /// Where a vector is kept: in shared memory, or in the member's scratch in device memory, which the L2 cache holds.
  struct Home {
    bool on_chip = false;
    int offset = 0;
  };

  const PlacedLayer* layers = nullptr;
  int depth = 0;
  const Tile* tiles = nullptr;
  Phase gradients{};  ///< over all layers' weights and biases

  int rows = 0;           ///< of a chunk
  int vector_floats = 0;  ///< of the padded vector
  Region targets{};
  int row_numbers = 0;
  Home gradient{};
  Home moments{};  ///< the first, then the second

  int shared_floats = 0;
  int scratch_floats = 0;
  int team_size = kWarp;
  int teams_per_block = 1;  ///< more than one only if a team is a warp
};

}  // namespace manyfit::cuda::resident
