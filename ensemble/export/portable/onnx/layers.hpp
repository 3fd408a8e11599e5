// Convolutions, pooling and recurrent cells as ONNX's own operators, which have one axis of rows and none of members.
#pragma once

#include <vector>

#include "ensemble/export/portable/onnx/writer.hpp"

namespace manyfit::portable::onnx {

/// A call of such a composite.
struct Layer {
  Tensor result;
  int64_t members;  ///< 1 if all have the same result
  /// Each has all members' values, one after another, in any shape.
  std::vector<Name> operands;
  bool shares_input = false;  ///< if so, the first operand has only one member's
};

/// Whether it is one of those composites, with a window that runtimes take.
bool is_layer(const graph::Node& composite);
/// Whether all members can read one copy of its first operand.
bool can_share_input(const graph::Node& layer);

/// The result has its values in order, the members first, and is yet to be given its shape.
Name write_layer(GraphWriter& writer, const Layer& layer);

}  // namespace manyfit::portable::onnx
