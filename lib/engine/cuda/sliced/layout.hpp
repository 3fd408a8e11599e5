// What the host plans for the two kernels of a step in slices.
//
// In the row kernel a block takes one slice of a member's batch forward and back, with two layers' values in shared
// memory and the weights streaming past. It leaves on the member's tape all that gradients are made of. In the
// parameter kernel a block sums one piece of the gradient over the whole tape, and updates that piece.
//
// A tape has a stretch for each group of 16 rows, and every sum takes the groups in order. So the height of the slices,
// which follows the number of members, changes no bit.
#pragma once

#include <cstdint>

#include "lib/engine/cuda/common/regions.hpp"
#include "lib/engine/cuda/common/sizes.hpp"
#include "lib/engine/member.hpp"
#include "lib/program/layer_kernel.hpp"

namespace manyfit::cuda::sliced {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

constexpr int kGroupRows = kAtomRows;
constexpr int kMostSliceRows = 4 * kGroupRows;

/// A warp works out so many of a product's columns at once, for all rows of its slice.
constexpr int kStrip = 2 * kAtomColumns;

/// The offsets count floats from the start of a group's stretch of tape.
struct TapedLayer {
  LayerKernel layer;

  // Each is [units, kGroupRows].
  int inputs = 0;  ///< the values of the layer before
  int values = 0;
  int deltas = 0;  ///< the activation's slopes, and then those times the gradient by the values

  int sums = 0;  ///< the group's part of the gradient, if the layer's formula sums it

  bool begins_shortcut = false;
  bool ends_shortcut = false;
};

/// The row kernel's shared memory, for slices of one height. It starts with a copy of the TapedLayers.
struct Slicing {
  int rows = kGroupRows;  ///< 16, 32 or 64
  int stage_depth = 0;    ///< of a strip's weights that a warp fetches at once: a power of two

  int masks = 0;  ///< a DropoutMask for each layer
  Region targets{};
  Region values[2]{};  ///< layer l reads values[l % 2], and writes the other
  Region shortcut{};   ///< what passes by the residual block at hand
  int stages = 0;      ///< two for each warp
  int shared_floats = 0;

  /// On the way forward a stage is [kStrip, stage_depth], and on the way back [stage_depth, kStrip].
  MANYFIT_INLINE int stage_floats() const { return stage_depth * (kStrip + 4); }
};

constexpr int kTileSize = 64;
/// The parameter kernel's shared memory, in floats: two stages with two groups of a tile's deltas and inputs.
constexpr int kPieceStride = 2 * kGroupRows + 4;
constexpr int kPieceFloats = 2 * 2 * kTileSize * kPieceStride;

/// The work of one block of the parameter kernel.
struct Piece {
  enum class Kind : uint8_t {
    loss,     ///< adds up the groups' losses
    entries,  ///< of a lookup's table: `count` numbers from `first`
    tile,     ///< of a dense layer's weights, from row `first` and `column`; with the biases if that is 0
    sums      ///< `count` parameters from `first`, whose gradient the groups have summed
  };

  Kind kind;
  int first = 0;
  int count = 0;
  int column = 0;
  TapedLayer taped{};
};

/// A lookup has a thread for each number of a row's embeddings, and so many such teams, which take the groups in turn.
MANYFIT_INLINE int lookup_teams(const LayerKernel& layer) {
  const int units = layer.embedded * layer.width;
  return units > kThreads ? 1 : smaller(kThreads / units, 8);
}

/// What the row kernel tells the parameter kernel, during which the member moves on to its next step.
struct Step {
  Batch batch;
  Update<float> update;
};

}  // namespace manyfit::cuda::sliced
