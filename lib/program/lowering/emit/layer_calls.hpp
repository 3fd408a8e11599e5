// The instructions for the layers and losses that have kernels of their own.
#pragma once

#include "lib/program/lowering/emit/emitted.hpp"

namespace manyfit::graph {

/// Each `add` takes a node whose operands have been emitted, and returns its view.
class LayerCalls {
 public:
  LayerCalls(Emitted& graph, const std::vector<LayerKernel>& layers);

  View add_layer(int id);
  View add_layer_back(int id);
  View add_loss(int id);
  const View& slopes_of(int layer_node) const { return stored_slopes_.at(layer_node); }

 private:
  View add_on_buffers(const program::Instruction& instruction, const Node& node, std::vector<View> others);

  Emitted& graph_;
  const std::vector<LayerKernel>& layers_;
  std::vector<program::Slopes> slopes_;  ///< by layer
  std::map<int, View> stored_slopes_;    ///< by the layer's node
};

}  // namespace manyfit::graph
