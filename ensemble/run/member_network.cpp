#include "ensemble/run/member_network.hpp"

#include "ensemble/options/networks.hpp"
#include "ensemble/own/own_code.hpp"
#include "ensemble/training/data/outer_scaling.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/nn/losses.hpp"

namespace manyfit {
namespace {

Blueprint blueprint_of(const MemberSettings& settings, const Features& features) {
  return {.inputs = features.input_counts(),
          .category_embedding = features.category_embedding,
          .clips_inputs = clips(features.scale),
          .periodic = settings.periodic,
          .frequency = static_cast<float>(settings.frequency),
          .learned_scale = static_cast<float>(settings.learned_scale),
          .hidden = settings.hidden,
          .activation = settings.activation,
          .norm = settings.norm,
          .block = settings.block,
          .outputs = static_cast<int>(features.outputs())};
}

Network with_loss(graph::Computation network, const Features& features) {
  features.own_loss.graph ? features.own_loss.graph->add_to(network) : add_loss(network, features.objective);
  return Network(network);
}

/// An exact scaling leaves the targets off centre, and up to twice too wide. The outputs make up for both, so that the
/// layers learn what they would under a built-in loss.
Network with_scaling_and_loss(graph::Graph graph, const InputScaling& inputs, const Features& features) {
  if (features.task == Task::regression && features.target_scaling == TargetScaling::exact &&
      features.scale != Scale::none) {
    const auto centres = collect<float>(features.targets, [&](size_t target) {
      return features.columns[target].scaling.apply(features.columns[target].fill);
    });
    const auto spreads =
        collect<float>(features.targets, [&](size_t target) { return features.columns[target].spread; });
    graph::Tensor& output = *computation_of(graph).output;
    output = output * graph.constant(spreads, {std::ssize(spreads)}) + graph.constant(centres, {std::ssize(centres)});
  }
  return with_loss(with_outer_scaling(std::move(graph), inputs), features);
}

/// Only with a built-in loss is it a chain, whose layers are known to absorb a scaling.
Network perceptron(const Blueprint& blueprint, const Features& features) {
  graph::Graph graph = blueprint.build();
  if (!features.own_loss.graph) return with_loss(computation_of(graph), features);
  return with_scaling_and_loss(std::move(graph), {features.row_shape(), Channels::last, false}, features);
}

/// Where a run has several networks, a refusal says which.
BuiltNetwork built_from_text(const std::string& text, const Features& features, const Options& of_run) {
  try {
    return build_network(text, features.row_shape(), static_cast<int>(features.outputs()));
  } catch (const InputError& misfit) {
    if (named_networks(of_run) == std::vector{text}) throw;
    refuse("The network '{}' does not fit. {}", text, misfit.what());
  }
}

}  // namespace

const Network& MemberNetworks::of(const MemberSettings& settings) {
  if (!settings.network.empty()) {
    if (!named_.contains(settings.network)) named_.emplace(settings.network, named(settings));
    return named_.at(settings.network);
  }
  const Blueprint blueprint = blueprint_of(settings, model_.features);
  if (!perceptrons_.contains(blueprint)) perceptrons_.emplace(blueprint, perceptron(blueprint, model_.features));
  return perceptrons_.at(blueprint);
}

Network MemberNetworks::named(const MemberSettings& settings) {
  const Features& features = model_.features;
  const auto outputs = static_cast<int>(features.outputs());
  const OwnNetwork* own = own_network(of_run_, settings.network);
  BuiltNetwork built = own != nullptr
                           ? BuiltNetwork{own->build(features.row_shape(), features.objective, outputs), own->layers()}
                           : built_from_text(settings.network, features, of_run_);
  model_.layers[settings.network] = std::move(built.layers);

  const InputScaling inputs{features.row_shape(),
                            features.scale == Scale::none ? Channels::none : settings.needs.channels,
                            clips(features.scale)};
  // Left as it is, a perceptron has the fastest kernels. But arranged columns are shared unscaled, and weights that had
  // absorbed all of their scaling could not be trained further.
  if (!features.arrangement && !inputs.clips && !features.own_loss.graph) {
    if (const Network bare(built.graph); begins_and_ends_with_dense(bare)) return bare.with_loss(features.objective);
  }
  return with_scaling_and_loss(std::move(built.graph), inputs, features);
}

}  // namespace manyfit
