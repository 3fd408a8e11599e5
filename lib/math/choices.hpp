// The formulas that users choose among, and their names on the command line and in model files.
#pragma once

#include <cstdint>

#include "lib/core/names.hpp"

namespace manyfit {

enum class Activation : uint8_t {
  identity,
  relu,
  leaky_relu,
  tanh,
  sigmoid,
  gelu,
  silu,
  selu,
  mish,
  sine,
  smooth_clip
};
inline Names names_of(Activation /*tag*/) {
  return kNames<"identity", "relu", "leaky-relu", "tanh", "sigmoid", "gelu", "silu", "selu", "mish", "sine",
                "smooth-clip">;
}

/// Whether the slope jumps at zero, so that the least rounding of an input can change a gradient by much.
constexpr bool has_kink(Activation activation) {
  return activation == Activation::relu || activation == Activation::leaky_relu || activation == Activation::selu;
}

enum class OptimizerKind : uint8_t { sgd, adam, adamw, rmsprop, nadam };
inline Names names_of(OptimizerKind /*tag*/) { return kNames<"sgd", "adam", "adamw", "rmsprop", "nadam">; }

enum class ScheduleKind : uint8_t { constant, cosine, one_cycle, step, cyclic };
inline Names names_of(ScheduleKind /*tag*/) { return kNames<"constant", "cosine", "one-cycle", "step", "cyclic">; }

}  // namespace manyfit
