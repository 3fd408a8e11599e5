#pragma once

#include "lib/engine/cpu/fused/panels.hpp"
#include "lib/math/activation.hpp"
#include "lib/math/dropout.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// What a layer's outputs go through, and what the backward pass must know of it.
struct Outputs {
  enum class Kind : uint8_t {
    linear,
    rectified,  ///< ReLU alone is applied in registers, and its slope is read off the value
    general     ///< anything else is applied to a stored tile, and its slope is stored too
  };

  Kind kind;
  Panels values;  ///< the backward pass replaces them with their gradient
  Panels slopes;

  /// For a gradient that has replaced the values, if they are not rectified.
  MANYFIT_INLINE void apply_slopes(int lines, int lane) const {
    for (int line = 0; kind == Kind::general && line < lines; ++line) {
      *values.vector(line, lane) = *values.vector(line, lane) * *slopes.vector(line, lane);
    }
  }
};

/// Activation and dropout of one layer in one pass.
struct Activator {
  Activation activation;
  const DropoutMask* mask;  ///< or none
  const uint32_t* places;   ///< of each lane's row in the whole batch

  /// For a tile that was just stored. It is one function for all tile shapes, to keep the code small.
  [[gnu::noinline]] void finish(const Outputs& outputs, int line, int lines, int lane, int vectors) const {
    Vec* values = outputs.values.vector(line, lane);
    Vec* slopes = outputs.slopes.vector(line, lane);
    const int step = vectors == 1 ? kPanelVectors : 1;
    with_activation(activation, [&](auto formula) {
      for (int i = 0; i < lines * kPanelVectors; i += step) {
        const Activated<Vec> result = formula(values[i]);
        values[i] = result.value;
        slopes[i] = result.slope;
      }
    });
    if (mask == nullptr) return;
    const DropoutMask dropout = *mask;
    for (int vector = 0; vector < vectors; ++vector) {
      const uint32_t* rows = &places[lane + vector * kLanes];
      for (int unit = line, i = vector; unit < line + lines; ++unit, i += kPanelVectors) {
        float factors[kLanes];
#pragma GCC unroll 1  // leaves the loop to the vectoriser
        for (uint32_t j = 0; j < kLanes; ++j) factors[j] = dropout(rows[j], unit);
        values[i] = values[i] * Vec::load(factors);
        slopes[i] = slopes[i] * Vec::load(factors);
      }
    }
  }
};

}  // namespace manyfit::cpu::MANYFIT_ISA
