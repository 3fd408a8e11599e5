// What the fused CUDA kernel can do on any GPU. `auto` asks before it starts one, and also in a build without CUDA.
#pragma once

#include <string_view>

#include "lib/engine/network.hpp"
#include "lib/math/objective.hpp"

namespace manyfit::cuda {

/// Why the fused engine leaves this work to the stacked one, as a clause; empty if it does not.
inline std::string_view beyond_fused(const Network& network, const Objective& objective) {
  if (!network.is_perceptron()) return "the fused kernel has only plain dense layers";
  const bool basic = objective.loss == Loss::mse || objective.loss == Loss::cross_entropy;
  if (basic && !objective.weighted && objective.label_smoothing == 0) return {};
  return "the fused kernel has only mse and cross-entropy, without weights or smoothing";
}

}  // namespace manyfit::cuda
