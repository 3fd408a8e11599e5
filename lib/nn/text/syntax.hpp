// From a network's text to a tree of layers, and back.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/math/choices.hpp"

namespace manyfit::text {

// docs/limits.md has the same figures.
constexpr size_t kMaxLength = 10'000;
constexpr int kMaxLayers = 500;
constexpr int kMaxNesting = 8;
constexpr int64_t kMaxNumber = 1 << 20;

enum class Word : uint8_t {
  dense,
  conv,
  maxpool,
  avgpool,
  flatten,
  mean,
  last,
  embed,
  lstm,
  gru,
  transformer,
  batchnorm,
  layernorm,
  dropout,
  residual,
  transpose,
  activation
};
/// An activation goes by its own name.
inline Names names_of(Word /*tag*/) {
  return kNames<"dense", "conv", "maxpool", "avgpool", "flatten", "mean", "last", "embed", "lstm", "gru", "transformer",
                "batchnorm", "layernorm", "dropout", "residual", "transpose">;
}

struct Layer {
  Word word;
  std::vector<int64_t> sizes{};  ///< in its brackets
  double rate = 0;               ///< of a dropout
  Activation activation = Activation::identity;
  std::vector<Layer> inner{};  ///< of a residual
};
using Layers = std::vector<Layer>;

/// Refuses a mistake, and shows where it is.
Layers parse(std::string_view text);

std::string to_text(const Layer& layer);
std::string to_text(const Layers& layers);

}  // namespace manyfit::text
