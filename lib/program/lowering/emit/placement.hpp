// Where each tensor is computed, and in what order its axes lie there, so that little has to be copied.
#pragma once

#include "lib/program/lowering/instructions.hpp"

namespace manyfit::graph {

struct Place {
  /// It names a buffer only if that is the gradient.
  View view{};
  /// The node whose buffer this is a part of, or -1. So a concatenation's parts are computed where it wants them.
  int host = -1;
  /// The overlap_add whose windows these are, or -1. A product then adds straight into its result.
  int sum = -1;

  bool is_shared() const { return host >= 0 || view.buffer >= 0; }
};

/// By node. One that is not shared has only strides, which are dense.
std::vector<Place> places_of(Operands effects, const std::vector<Stage>& stages, const InstructionList& list);

}  // namespace manyfit::graph
