#include "ensemble/model/stored_network.hpp"

#include <cmath>
#include <map>
#include <numeric>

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

void layer_fields(const auto& stored, auto& layer) {
  stored.choice("kind", layer.kind);
  stored.field("outputs", layer.outputs);
  stored.choice("activation", layer.activation);
  if (layer.kind == LayerKind::periodic || layer.kind == LayerKind::lookup) {
    stored.field("embedded", layer.embedded);
    stored.field("width", layer.width);
  }
  if (layer.kind == LayerKind::lookup) stored.field("entries", layer.entries);
  if (layer.kind == LayerKind::scale) stored.field("gain", layer.gain);
  stored.field_if(layer.closes > 0, "closes", layer.closes);
  require(std::isfinite(layer.gain), "a gain is not finite");
}

}  // namespace

Json network_to_json(const Network& network) {
  Json layers = Json::array();
  for (const Layer& layer : network.layers()) layer_fields(JsonWriter{layers.emplace_back()}, layer);
  return {{"inputs", network.inputs()}, {"layers", layers}};
}

Network network_from_json(const Json& json) {
  Network network(count_from<int>(json.at("inputs")));
  for (const Json& stored : json.at("layers")) {
    Layer layer{};
    layer_fields(JsonReader{stored}, layer);
    network.add(layer);
  }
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
