// Finds the parts of a graph that have hand-written kernels, whether a built-in layer or a user wrote them.
#pragma once

#include "lib/graph/node.hpp"
#include "lib/math/loss.hpp"
#include "lib/program/layer_kernel.hpp"

namespace manyfit::graph {

namespace kernels {
/// (x) {its place in Recognised::layers}
inline constexpr Composite kLayer{"layer", 1};
/// (outputs, y). It reports the loss of each row, and its value is the gradient by the outputs.
inline constexpr Composite kLoss{"loss", 2};
}  // namespace kernels

/// Where the kernels want a parameter or a state, in a member's vector.
struct Home {
  size_t offset = 0;
  bool transposed = false;
};

struct Recognised {
  /// With opaque nodes in place of what was found.
  Computation computation;
  std::vector<LayerKernel> layers{};
  /// Of the built-in loss, if it has one.
  Objective objective{};

  /// Whether a row is as much as a cache holds, as a large image or attention over a long sequence is. The rows then go
  /// one at a time if they can, and so without these kernels.
  bool has_wide_rows = false;

  /// By variable. The layers' parameters come first, then the other parameters, and then the state.
  std::vector<Home> homes{};
  size_t first_other = 0;
};

/// What a loss that has a kernel is a loss of.
std::optional<Tensor> outputs_of_built_in(const Tensor& loss);

/// `computation` has its variables first, as `compacted` leaves them.
Recognised recognise(const Computation& computation);

}  // namespace manyfit::graph
