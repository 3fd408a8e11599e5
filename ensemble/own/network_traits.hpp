// What a graph's structure says about the data that it is for.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit {

struct NetworkTraits {
  graph::Shape row_shape{};  ///< as its first convolution has it, or else as its input does
  bool has_channels_first = false;
  bool reads_integers = false;  ///< so scaling would spoil its inputs
  int64_t tokens = 0;           ///< all its inputs are ids below this count; 0 if they are not
  bool mixes_rows = false;      ///< in training
  /// It can give any value, so it can learn scaled targets. One that ends in a sigmoid is for targets as they are.
  bool ends_linear = true;
};

/// Of a network in training mode, with one input.
NetworkTraits traits_of(const graph::Computation& network);

/// Whether a row of the output depends on the other rows.
bool mixes_rows(const graph::Computation& network);
bool gives_probabilities(const graph::Computation& network);

}  // namespace manyfit
