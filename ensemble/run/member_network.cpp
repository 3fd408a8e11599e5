#include "ensemble/run/member_network.hpp"

#include "ensemble/options/networks.hpp"
#include "ensemble/training/data/outer_scaling.hpp"
#include "lib/nn/losses.hpp"

namespace manyfit {
namespace {

Blueprint blueprint_of(const MemberSettings& settings, const Features& features) {
  return {.inputs = features.input_counts(),
          .category_embedding = features.category_embedding,
          .clips_inputs = features.scale == Scale::smooth,
          .periodic = settings.periodic,
          .learned_scale = static_cast<float>(settings.learned_scale),
          .hidden = settings.hidden,
          .activation = settings.activation,
          .norm = settings.norm,
          .block = settings.block,
          .outputs = static_cast<int>(features.outputs())};
}

Network with_loss(graph::Computation network, const Objective& objective) {
  add_loss(network, objective);
  return Network(network);
}

}  // namespace

const Network& MemberNetworks::of(const MemberSettings& settings) {
  if (!settings.network.empty()) {
    if (!from_text_.contains(settings.network)) from_text_.emplace(settings.network, from_text(settings));
    return from_text_.at(settings.network);
  }
  const Blueprint blueprint = blueprint_of(settings, model_.features);
  if (!perceptrons_.contains(blueprint))
    perceptrons_.emplace(blueprint, with_loss(computation_of(blueprint.build()), model_.features.objective));
  return perceptrons_.at(blueprint);
}

Network MemberNetworks::from_text(const MemberSettings& settings) {
  const Features& features = model_.features;
  BuiltNetwork built = build_network(settings.network, features.row_shape(), static_cast<int>(features.outputs()));
  model_.layers[settings.network] = std::move(built.layers);

  const InputScaling inputs{features.row_shape(),
                            features.scale == Scale::none ? Channels::none : settings.needs.channels,
                            features.scale == Scale::smooth};
  // Left as it is, a perceptron has the fastest kernels. But arranged columns are shared unscaled, and weights that had
  // absorbed all of their scaling could not be trained further.
  if (!features.arrangement && !inputs.clips) {
    if (const Network bare(built.graph); begins_and_ends_with_dense(bare)) return bare.with_loss(features.objective);
  }
  return with_loss(with_outer_scaling(std::move(built.graph), inputs), features.objective);
}

}  // namespace manyfit
