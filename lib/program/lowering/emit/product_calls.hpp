// The instruction for a product, after whatever copies put its factors where the kernels want them.
#pragma once

#include "lib/program/lowering/emit/emitted.hpp"

namespace manyfit::graph {

class ProductCalls {
 public:
  explicit ProductCalls(Emitted& graph) : graph_(graph) {}

  /// For a node whose operands have been emitted. It returns its view.
  View add(int id);

 private:
  void transpose_weights(const Node& product, const Shape& loops, std::vector<View>& views);
  View addend_of(const Node& product);

  Emitted& graph_;
  std::map<std::pair<int, int64_t>, View> transposed_;  ///< weights, by their node and innermost axis
};

}  // namespace manyfit::graph
