#include "ensemble/model/stored_layers.hpp"

#include "lib/nn/activations.hpp"
#include "lib/nn/layers.hpp"

namespace manyfit {
namespace {

/// `closes` is how many layers a residual block has, if this one ends it.
void layer_fields(const auto& stored, auto& layer, auto& closes) {
  stored.choice("kind", layer.kind);
  stored.field("outputs", layer.outputs);
  stored.choice("activation", layer.activation);
  if (layer.kind == LayerKind::periodic || layer.kind == LayerKind::lookup) {
    stored.field("embedded", layer.embedded);
    stored.field("width", layer.width);
  }
  if (layer.kind == LayerKind::lookup) stored.field("entries", layer.entries);
  if (layer.kind == LayerKind::scale) stored.field("gain", layer.gain);
  stored.field_if(closes > 0, "closes", closes);
}

graph::Tensor mapped(graph::Layers& layers, const LayerKernel& layer, const graph::Tensor& x) {
  switch (layer.kind) {
    case LayerKind::dense: return layers.dense(x, layer.outputs);
    case LayerKind::scale: return layers.scale(x, layer.gain);
    case LayerKind::periodic: return layers.periodic(x, layer.embedded, layer.width);
    case LayerKind::lookup: return layers.lookup(x, layer.embedded, layer.entries, layer.width);
    case LayerKind::norm: break;
  }
  return layers.norm(x);
}

}  // namespace

Network network_from_layers(const Json& json) {
  graph::Graph graph;
  graph::Layers layers(graph);
  graph::Tensors values{layers.input(count_from<int>(json.at("inputs")))};
  for (const Json& stored : json.at("layers")) {
    LayerKernel layer;
    size_t closes = 0;
    layer_fields(JsonReader{stored}, layer, closes);
    const graph::Tensor y = activate(mapped(layers, layer, values.back()), layer.activation);
    require(closes == 0 || (closes < values.size() && values[values.size() - closes].shape() == y.shape()),
            "a residual block does not join two layers of one width");
    values.push_back(closes == 0 ? y : values[values.size() - closes] + y);
  }
  graph.output(values.back());
  return Network(graph);
}

std::optional<Json> layers_of(const Network& network) {
  const Network bare = network.for_prediction();
  const Chain* chain = bare.chain();
  if (chain == nullptr || chain->layers.size() > graph::Layers::kMaxDepth) return std::nullopt;
  std::vector<size_t> closes(chain->layers.size());
  for (const auto [first, last] : chain->shortcuts) closes[last] = last + 1 - first;
  Json json{{"inputs", static_cast<size_t>(bare.inputs())}, {"layers", Json::array()}};
  for (size_t i = 0; i < closes.size(); ++i)
    layer_fields(JsonWriter{json["layers"].emplace_back()}, chain->layers[i], closes[i]);
  return network_from_layers(json) == bare ? std::optional<Json>(std::move(json)) : std::nullopt;
}

}  // namespace manyfit
