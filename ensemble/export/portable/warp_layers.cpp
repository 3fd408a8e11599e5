#include "ensemble/export/portable/warp_layers.hpp"

#include "ensemble/model/stored_layers.hpp"

namespace manyfit {
namespace {

/// Adds `weight` times relu(input - from) to the same input.
struct Hinge {
  size_t input;
  float from;
  float weight;
};

/// Each piece between two knots is a pair of hinges with opposite weights, so beyond it they cancel to the bit.
void add_hinges(const FeatureColumn& column, size_t input, std::vector<Hinge>& hinges) {
  const auto& [knots, lifts] = column.warp;
  for (size_t i = 1; i < knots.size(); ++i) {
    const auto from = static_cast<float>(column.scaling.apply(knots[i - 1]));
    const auto to = static_cast<float>(column.scaling.apply(knots[i]));
    const auto slope = static_cast<float>((lifts[i] - lifts[i - 1]) / column.scaling.scale / (double{to} - from));
    hinges.insert(hinges.end(), {{input, from, slope}, {input, to, -slope}});
  }
}

/// The weight and bias of the first dense layer, and those of the second.
std::vector<float> weights_of(std::span<const Hinge> hinges, size_t inputs) {
  const size_t count = hinges.size();
  std::vector<float> weights(2 * count * inputs + count + inputs);
  for (size_t i = 0; i < count; ++i) {
    weights[i * inputs + hinges[i].input] = 1;
    weights[count * inputs + i] = -hinges[i].from;
    weights[count * inputs + count + hinges[i].input * count + i] = hinges[i].weight;
  }
  return weights;
}

}  // namespace

std::optional<Model> with_warps_as_layers(const Model& model) {
  if (!model.features.has_warps()) return std::nullopt;
  Model plain = model;
  std::vector<Hinge> hinges;
  const std::vector<InputPlace> places = plain.features.input_places();
  for (size_t i = 0; i < places.size(); ++i) {
    FeatureColumn& column = plain.features.columns[i];
    if (column.warp.empty()) continue;
    column.scaling.shift -= column.warp.lifts.front();
    add_hinges(column, places[i].number, hinges);
    column.warp = {};
  }

  const size_t inputs = plain.features.inputs();
  // A residual block can only follow a linear layer, so one comes first that changes nothing.
  const Json block{{{"kind", "scale"}, {"outputs", inputs}, {"activation", "identity"}, {"gain", 1.0}},
                   {{"kind", "dense"}, {"outputs", hinges.size()}, {"activation", "relu"}},
                   {{"kind", "dense"}, {"outputs", inputs}, {"activation", "identity"}, {"closes", 2U}}};
  for (Network& network : plain.networks) {
    std::optional<Json> description = layers_of(network);
    if (!description) return std::nullopt;
    Json& layers = description->at("layers");
    layers.insert(layers.begin(), block.begin(), block.end());
    network = network_from_layers(*description);
  }
  std::vector<float> weights = weights_of(hinges, inputs);
  weights.insert(weights.begin(), 2 * inputs, 0);  // the scale layer's
  for (const size_t member : plain.with_weights())
    plain.members[member].weights.insert(plain.members[member].weights.begin(), weights.begin(), weights.end());
  return plain;
}

}  // namespace manyfit
