#include "lib/engine/network.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

int checked_width(int64_t width, const char* what) {
  if (width < 1 || width > Network::kMaxWidth) {
    refuse("{} must number from 1 to {}, not {}.", what, Network::kMaxWidth, width);
  }
  return static_cast<int>(width);
}

struct Size {
  int64_t outputs;
  int64_t parameters;
};

Size size_of(const Layer& layer) {
  const int64_t inputs = layer.inputs;
  if (layer.kind == LayerKind::dense) return {layer.outputs, layer.outputs * (inputs + 1)};
  if (layer.kind == LayerKind::scale) return {inputs, layers::Scale<float>::kTerms * inputs};
  if (layer.kind == LayerKind::norm) return {inputs, 0};

  if (layer.embedded < 1 || layer.embedded > inputs)
    refuse("A layer cannot embed {} of {} inputs.", layer.embedded, inputs);
  const int64_t units = checked_width(int64_t{layer.embedded} * layer.width, "The numbers in all embeddings");
  if (layer.kind == LayerKind::periodic) {
    return {inputs + int64_t{layers::kPeriodicOutputs} * layer.embedded, layers::Periodic<float>::kTerms * units};
  }
  return {inputs - layer.embedded + units,
          int64_t{checked_width(layer.entries, "The embedded categories")} * layer.width};
}

/// A layer's parameter at `index`, from a number spread evenly over (-1, 1).
float initial_value(const Layer& layer, size_t index, float unit) {
  if (layer.kind == LayerKind::dense) return unit * (1 / std::sqrt(static_cast<float>(layer.inputs)));
  if (layer.kind != LayerKind::periodic) return 0;
  // Frequencies spread over orders of magnitude: half of the waves are nearly straight, and a few can tell close
  // values apart.
  constexpr float kHighestFrequency = 4;
  switch (index / (static_cast<size_t>(layer.embedded) * layer.width)) {
    case 0: return kHighestFrequency * unit * (unit * unit) * (unit * unit);
    case 1: return unit / 2;
    default: return unit / std::sqrt(static_cast<float>(layer.width));
  }
}

bool is_linear(const Layer& layer) { return layer.activation == Activation::identity && !layer.drops; }

}  // namespace

Network Network::perceptron(int inputs, std::span<const int> hidden, int outputs, Activation activation,
                            Activation output_activation) {
  Network network(inputs);
  for (const int width : hidden) network.add({.outputs = width, .activation = activation, .drops = true});
  network.add({.outputs = outputs, .activation = output_activation});
  return network;
}

Network::Network(int inputs) : inputs_(checked_width(inputs, "A network's inputs")) {}

void Network::add(Layer layer) {
  if (layers_.size() == kMaxDepth) refuse("A network may have at most {} layers.", kMaxDepth);
  layer.inputs = outputs();
  const Size size = size_of(layer);
  layer.outputs = checked_width(size.outputs, "A layer's units");
  layer.weight = parameters_;
  layer.end = parameters_ + size.parameters;
  layer.bias = layer.end - (layer.kind == LayerKind::dense ? layer.outputs : 0);
  if (layer.closes != 0) close_block(layer);
  parameters_ = layer.end;
  layers_.push_back(layer);
}

/// Engines add to values and gradients in place, which needs both ends of the shortcut to be linear.
void Network::close_block(const Layer& last) {
  const auto first = std::ssize(layers_) + 1 - last.closes;
  if (last.closes < 2 || first < 1 || layers_[first].inputs != last.outputs || !is_linear(last) ||
      !is_linear(layers_[first - 1]) ||
      std::any_of(layers_.begin() + first, layers_.end(), [](const Layer& layer) { return layer.closes > 0; })) {
    refuse("A residual block must join two linear layers of one width, and hold no other block.");
  }
  layers_[first].opens = last.closes;
}

size_t Network::units() const {
  size_t units = inputs_;
  for (const Layer& layer : layers_) units += layer.outputs;
  return units;
}

bool Network::is_perceptron() const {
  return std::ranges::all_of(layers_,
                             [](const Layer& layer) { return layer.kind == LayerKind::dense && layer.closes == 0; });
}

void Network::initial_weights(Random random, std::span<float> weights) const {
  for (uint32_t index = 0; const Layer& layer : layers_) {
    const std::span own = weights.subspan(layer.weight, layer.end - layer.weight);
    for (size_t i = 0; i < own.size(); i += 4) {
      const RandomBlock block = random.draw(Purpose::initial_weights, i / 4, index);
      for (size_t j = 0; j < 4 && i + j < own.size(); ++j)
        own[i + j] = initial_value(layer, i + j, signed_unit(block.word[j]));
    }
    ++index;
  }
}

}  // namespace manyfit
