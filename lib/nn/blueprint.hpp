// From the choices that users make about a network to its graph.
#pragma once

#include <compare>
#include <vector>

#include <manyfit/graph.hpp>

#include "lib/math/choices.hpp"

namespace manyfit {

enum class Norm : uint8_t { none, layer };
inline Names names_of(Norm /*tag*/) { return kNames<"none", "layer">; }

enum class Block : uint8_t { plain, residual };
inline Names names_of(Block /*tag*/) { return kNames<"plain", "residual">; }

/// A row's inputs come in this order.
struct InputCounts {
  int numbers = 0;
  int flags = 0;    ///< one-hot categories, indicators and phases: already within -1 and 1
  int codes = 0;    ///< entries of the table of category embeddings
  int entries = 0;  ///< of that table

  int all() const { return numbers + flags + codes; }
  auto operator<=>(const InputCounts&) const = default;
};

struct Blueprint {
  InputCounts inputs;
  int category_embedding = 0;  ///< the width of an entry
  bool clips_inputs = false;
  int periodic = 0;         ///< waves for each number
  float frequency = 4;      ///< the highest that they start with
  float learned_scale = 0;  ///< its gain, or 0 for none
  std::vector<int> hidden{};
  Activation activation = Activation::relu;
  Norm norm = Norm::none;
  Block block = Block::plain;
  int outputs = 1;
  Activation output_activation = Activation::identity;

  /// Without a loss.
  graph::Graph build() const;
  auto operator<=>(const Blueprint&) const = default;
};

}  // namespace manyfit
