// The formulas that users choose among, and their names on the command line and in model files.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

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
inline std::span<const std::string_view> names_of(Activation /*tag*/) {
  static constexpr std::string_view kNames[]{"identity", "relu", "leaky-relu", "tanh", "sigmoid",    "gelu",
                                             "silu",     "selu", "mish",       "sine", "smooth-clip"};
  return kNames;
}

/// Whether the slope jumps at zero, so that the least rounding of an input can change a gradient by much.
constexpr bool has_kink(Activation activation) {
  return activation == Activation::relu || activation == Activation::leaky_relu || activation == Activation::selu;
}

enum class Loss : uint8_t {
  mse,
  mae,
  huber,
  gaussian,
  quantile,
  poisson,
  gamma,
  tweedie,
  cross_entropy,
  binary_cross_entropy
};
inline std::span<const std::string_view> names_of(Loss /*tag*/) {
  static constexpr std::string_view kNames[]{"mse",     "mae",   "huber",   "gaussian",      "quantile",
                                             "poisson", "gamma", "tweedie", "cross-entropy", "binary-cross-entropy"};
  return kNames;
}

constexpr bool classifies(Loss loss) { return loss == Loss::cross_entropy || loss == Loss::binary_cross_entropy; }
/// Whether a row's pull is bounded, however far off it lies.
constexpr bool is_robust(Loss loss) { return loss == Loss::mae || loss == Loss::huber || loss == Loss::quantile; }
/// Whether an output is the logarithm of the prediction.
constexpr bool has_log_link(Loss loss) { return loss == Loss::poisson || loss == Loss::gamma || loss == Loss::tweedie; }

enum class OptimizerKind : uint8_t { sgd, adam, adamw };
inline std::span<const std::string_view> names_of(OptimizerKind /*tag*/) {
  static constexpr std::string_view kNames[]{"sgd", "adam", "adamw"};
  return kNames;
}

enum class ScheduleKind : uint8_t { constant, cosine, one_cycle, step, cyclic };
inline std::span<const std::string_view> names_of(ScheduleKind /*tag*/) {
  static constexpr std::string_view kNames[]{"constant", "cosine", "one-cycle", "step", "cyclic"};
  return kNames;
}

}  // namespace manyfit
