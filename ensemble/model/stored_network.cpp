#include "ensemble/model/stored_network.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "ensemble/model/untrusted_json.hpp"
#include "lib/core/names.hpp"

namespace manyfit {
namespace {

using Shape = std::vector<size_t>;

std::vector<std::pair<const char*, Shape>> parameters_of(const Layer& layer) {
  const auto shape = [](auto... sizes) { return Shape{static_cast<size_t>(sizes)...}; };
  switch (layer.kind) {
    case LayerKind::dense: return {{"weight", shape(layer.outputs, layer.inputs)}, {"bias", shape(layer.outputs)}};
    case LayerKind::scale: return {{"weight", shape(layer.inputs)}, {"bias", shape(layer.inputs)}};
    case LayerKind::periodic:
      return {{"frequency", shape(layer.embedded, layer.width)},
              {"phase", shape(layer.embedded, layer.width)},
              {"weight", shape(layers::kPeriodicOutputs, layer.embedded, layer.width)}};
    case LayerKind::lookup: return {{"weight", shape(layer.entries, layer.width)}};
    case LayerKind::norm: break;
  }
  return {};
}

bool embeds(const Layer& layer) { return layer.kind == LayerKind::periodic || layer.kind == LayerKind::lookup; }

Json layer_to_json(const Layer& layer) {
  Json json{{"kind", name_of(layer.kind)}, {"outputs", layer.outputs}, {"activation", name_of(layer.activation)}};
  if (embeds(layer)) json.update({{"embedded", layer.embedded}, {"width", layer.width}});
  if (layer.kind == LayerKind::lookup) json["entries"] = layer.entries;
  if (layer.kind == LayerKind::scale) json["gain"] = layer.gain;
  if (layer.closes > 0) json["closes"] = layer.closes;
  return json;
}

Layer layer_from_json(const Json& json) {
  Layer layer{parse_choice<LayerKind>("a layer", json.at("kind").get<std::string>()),
              count_from<int>(json.at("outputs")),
              parse_choice<Activation>("an activation", json.at("activation").get<std::string>())};
  if (embeds(layer)) {
    layer.embedded = count_from<int>(json.at("embedded"));
    layer.width = count_from<int>(json.at("width"));
  }
  if (layer.kind == LayerKind::lookup) layer.entries = count_from<int>(json.at("entries"));
  if (layer.kind == LayerKind::scale) layer.gain = json.at("gain").get<float>();
  if (json.contains("closes")) layer.closes = count_from<int>(json.at("closes"));
  require(std::isfinite(layer.gain), "a gain is not finite");
  return layer;
}

}  // namespace

Json network_to_json(const Network& network) {
  Json layers = Json::array();
  for (const Layer& layer : network.layers()) layers.push_back(layer_to_json(layer));
  return {{"inputs", network.inputs()}, {"layers", layers}};
}

Network network_from_json(const Json& json) {
  Network network(count_from<int>(json.at("inputs")));
  for (const Json& layer : json.at("layers")) network.add(layer_from_json(layer));
  return network;
}

std::vector<StackedTensor> tensors_of(const Network& network, size_t stack, size_t members) {
  std::vector<StackedTensor> tensors;
  std::map<LayerKind, int> counts;
  size_t offset = 0;
  for (const Layer& layer : network.layers()) {
    const std::string prefix = fmt::format(
        "stack{}.{}.{}.", stack, layer.kind == LayerKind::dense ? "layers" : name_of(layer.kind), counts[layer.kind]++);
    for (auto [name, shape] : parameters_of(layer)) {
      const size_t length = std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies());
      shape.insert(shape.begin(), members);
      tensors.push_back({{prefix + name, DType::F32, shape}, offset, length});
      offset += length;
    }
  }
  return tensors;
}

}  // namespace manyfit
