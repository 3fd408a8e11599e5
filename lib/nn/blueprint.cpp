#include "lib/nn/blueprint.hpp"

#include "lib/nn/activations.hpp"
#include "lib/nn/layers.hpp"

namespace manyfit {
namespace {

using graph::Layers;
using graph::Tensor;

/// The first layer after the lookup is affine, so that it can absorb a member's own scaling of the inputs.
Tensor embeddings(const Blueprint& plan, Layers& layers, Tensor x) {
  if (plan.inputs.codes > 0) x = layers.lookup(x, plan.inputs.codes, plan.inputs.entries, plan.category_embedding);
  const bool periodic = plan.periodic > 0 && plan.inputs.numbers > 0;
  if (plan.clips_inputs || periodic) x = layers.scale(x);
  if (plan.clips_inputs) x = activate(x, Activation::smooth_clip);
  if (periodic) x = layers.periodic(x, plan.inputs.numbers, plan.periodic, plan.frequency);
  return plan.learned_scale > 0 ? layers.scale(x, plan.learned_scale) : x;
}

Tensor plain_layers(const Blueprint& plan, Layers& layers, Tensor x) {
  for (const int width : plan.hidden) {
    x = layers.dense(x, width);
    if (plan.norm == Norm::layer) x = layers.scale(layers.norm(x));
    x = layers.dropout(activate(x, plan.activation));
  }
  return x;
}

/// The ResNet of Gorishniy et al. 2021: a linear trunk as wide as the first block, to which each block adds.
Tensor residual_blocks(const Blueprint& plan, Layers& layers, const Tensor& x) {
  const bool normalizes = plan.norm == Norm::layer;
  Tensor trunk = layers.dense(x, plan.hidden.front());
  for (const int width : plan.hidden) {
    const Tensor hidden = layers.dense(normalizes ? layers.scale(layers.norm(trunk)) : trunk, width);
    trunk += layers.dense(layers.dropout(activate(hidden, plan.activation)), plan.hidden.front());
  }
  return activate(layers.scale(normalizes ? layers.norm(trunk) : trunk), plan.activation);
}

}  // namespace

graph::Graph Blueprint::build() const {
  graph::Graph graph;
  Layers layers(graph);
  Tensor x = embeddings(*this, layers, layers.input(inputs.all()));
  x = block == Block::residual && !hidden.empty() ? residual_blocks(*this, layers, x) : plain_layers(*this, layers, x);
  graph.output(activate(layers.dense(x, outputs), output_activation));
  return graph;
}

}  // namespace manyfit
