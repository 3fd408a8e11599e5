// A GPU that drives a display ends a kernel after about two seconds, and its context with it. There the resident engine
// keeps each launch to a twentieth of that, by costs several times those expected of the slowest GPU that it supports.
#pragma once

#include <algorithm>
#include <cstddef>

#include "lib/engine/cuda/common/sizes.hpp"
#include "lib/engine/cuda/resident/layout.hpp"
#include "lib/program/network.hpp"

namespace manyfit::cuda::resident {

constexpr double kLaunchSeconds = 0.1;
/// At worst, for a team to bring its member on chip and put it back.
constexpr double kArrivalSeconds = 200e-6;

/// At worst, for a team to take `rows` forward and back, `chunk_rows` at a time.
inline double slowest_pass(const Network& network, size_t rows, size_t chunk_rows) {
  constexpr double kLayerSeconds = 50e-6;
  constexpr double kMultiprocessorFlops = 20e9;
  const size_t layer_passes = ceil_div(rows, chunk_rows) * network.chain()->layers.size();
  const double flops = 6.0 * static_cast<double>(network.parameters() * round_up<size_t>(rows, kAtomRows));
  return static_cast<double>(layer_passes) * kLayerSeconds + flops / kMultiprocessorFlops;
}

/// How many things that take `seconds` each fit in a launch, one after another. It is one at least.
inline size_t fitting_a_launch(double seconds) {
  return static_cast<size_t>(std::clamp(kLaunchSeconds / seconds, 1.0, 1e9));
}

}  // namespace manyfit::cuda::resident
