#include "lib/program/lowering/emit/layer_calls.hpp"

#include <utility>

#include "lib/program/lowering/effects.hpp"

namespace manyfit::graph {

using program::Instruction;
using program::Kernel;
using program::Slopes;

/// A ReLU is applied in registers, and its slope read off its value, only where both sides are dense.
LayerCalls::LayerCalls(Emitted& graph, const std::vector<LayerKernel>& layers) : graph_(graph), layers_(layers) {
  for (const LayerKernel& layer : layers_) {
    const bool rectifies = layer.activation == Activation::relu && layer.kind == LayerKind::dense;
    slopes_.push_back(layer.activation == Activation::identity ? Slopes::none
                      : rectifies                              ? Slopes::in_values
                                                               : Slopes::stored);
  }
  for (const int id : graph_.needed) {
    const Node& node = graph_.nodes[id];
    const bool feeds_other =
        node.is(effects::kLayerBack) && node.integers[1] != 0 && layers_[node.integers[0]].kind != LayerKind::dense;
    if (node.is(effects::kSlopes) || feeds_other) slopes_[graph_.nodes[node.operands[0]].integers[0]] = Slopes::stored;
  }
}

/// For a kernel that takes whole buffers, the first of which has the node's shape.
View LayerCalls::add_on_buffers(const Instruction& instruction, const Node& node, std::vector<View> others) {
  const View result = graph_.list.allocate(node.shape);
  others.insert(others.begin(), result);
  graph_.list.add(Stage::chunk, instruction, node.shape, std::move(others));
  return result;
}

View LayerCalls::add_layer(int id) {
  const Node& node = graph_.nodes[id];
  const auto index = static_cast<int>(node.integers[0]);
  std::vector<View> others{graph_.whole(node, 0)};
  if (slopes_[index] == Slopes::stored || layers_[index].drops)
    others.insert(others.begin(), stored_slopes_[id] = graph_.list.allocate(node.shape));
  const auto results = static_cast<int>(others.size());
  return add_on_buffers({.kernel = Kernel::layer, .results = results, .layer = index, .slopes = slopes_[index]}, node,
                        others);
}

View LayerCalls::add_layer_back(int id) {
  const Node& node = graph_.nodes[id];
  // It has one use as an effect.
  Instruction back{
      .kernel = Kernel::layer_back, .layer = static_cast<int>(node.integers[0]), .passes_back = graph_.uses[id] > 1};
  std::vector<View> others{graph_.whole(node, 0), graph_.whole(node, 1)};
  if (node.integers[1] != 0) {
    back.feeder = static_cast<int>(graph_.nodes[node.operands[0]].integers[0]);
    back.slopes = slopes_[back.feeder];
    if (const auto entry = stored_slopes_.find(node.operands[0]); entry != stored_slopes_.end())
      others.push_back(entry->second);
  }
  return add_on_buffers(back, node, others);
}

View LayerCalls::add_loss(int id) {
  const Node& node = graph_.nodes[id];
  return add_on_buffers({.kernel = Kernel::loss}, node, {graph_.whole(node, 0), graph_.whole(node, 1)});
}

}  // namespace manyfit::graph
