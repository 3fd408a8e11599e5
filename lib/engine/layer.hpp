#pragma once

#include <cstddef>

#include "lib/math/choices.hpp"

namespace manyfit {

/// One entry of a network's list: a dense map, then an activation, then dropout.
struct Layer {
  int inputs = 0;
  int outputs = 0;
  Activation activation = Activation::identity;
  bool drops = false;  ///< whether the member's dropout rate applies to the outputs

  // Where the layer's parameters start among a member's.
  size_t weight = 0;  ///< [outputs, inputs]
  size_t bias = 0;    ///< [outputs]

  bool operator==(const Layer&) const = default;
};

}  // namespace manyfit
