#include "lib/engine/blueprint.hpp"

namespace manyfit {
namespace {

/// The first layer after the lookup is affine, so that it can absorb a member's own scaling of the inputs.
void add_embeddings(const Blueprint& plan, Network& network) {
  if (plan.inputs.codes > 0) {
    network.add({.kind = LayerKind::lookup,
                 .embedded = plan.inputs.codes,
                 .width = plan.category_embedding,
                 .entries = plan.inputs.entries});
  }
  const bool periodic = plan.periodic > 0 && plan.inputs.numbers > 0;
  if (plan.clips_inputs || periodic) {
    network.add(
        {.kind = LayerKind::scale, .activation = plan.clips_inputs ? Activation::smooth_clip : Activation::identity});
  }
  if (periodic) network.add({.kind = LayerKind::periodic, .embedded = plan.inputs.numbers, .width = plan.periodic});
  if (plan.learned_scale > 0) network.add({.kind = LayerKind::scale, .gain = plan.learned_scale});
}

void add_plain_layers(const Blueprint& plan, Network& network) {
  for (const int width : plan.hidden) {
    if (plan.norm == Norm::none) {
      network.add({.outputs = width, .activation = plan.activation, .drops = true});
      continue;
    }
    network.add({.outputs = width});
    network.add({.kind = LayerKind::norm});
    network.add({.kind = LayerKind::scale, .activation = plan.activation, .drops = true});
  }
}

/// The ResNet of Gorishniy et al. 2021: a linear trunk as wide as the first block, to which each block adds.
void add_residual_blocks(const Blueprint& plan, Network& network) {
  const bool normalizes = plan.norm == Norm::layer;
  const int trunk = plan.hidden.front();
  network.add({.outputs = trunk});
  for (const int width : plan.hidden) {
    if (normalizes) {
      network.add({.kind = LayerKind::norm});
      network.add({.kind = LayerKind::scale});
    }
    network.add({.outputs = width, .activation = plan.activation, .drops = true});
    network.add({.outputs = trunk, .closes = normalizes ? 4 : 2});
  }
  if (normalizes) network.add({.kind = LayerKind::norm});
  network.add({.kind = LayerKind::scale, .activation = plan.activation});
}

}  // namespace

Network Blueprint::build() const {
  Network network(inputs.all());
  add_embeddings(*this, network);
  (block == Block::residual && !hidden.empty() ? add_residual_blocks : add_plain_layers)(*this, network);
  network.add({.outputs = outputs});
  return network;
}

}  // namespace manyfit
