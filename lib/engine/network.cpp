#include "lib/engine/network.hpp"

#include <cmath>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

int checked_width(int width, const char* what) {
  if (width < 1 || width > Network::kMaxWidth) {
    refuse("{} must number from 1 to {}, not {}.", what, Network::kMaxWidth, width);
  }
  return width;
}

}  // namespace

Network Network::perceptron(int inputs, std::span<const int> hidden, int outputs, Activation activation,
                            Activation output_activation) {
  if (hidden.size() >= kMaxDepth) refuse("A network may have {} hidden layers, not {}.", kMaxDepth - 1, hidden.size());
  Network network(inputs);
  for (const int width : hidden) network.add_dense(width, activation, true);
  network.add_dense(outputs, output_activation, false);
  return network;
}

Network::Network(int inputs) : inputs_(checked_width(inputs, "A network's inputs")) {}

void Network::add_dense(int outputs, Activation activation, bool drops) {
  if (layers_.size() == kMaxDepth) refuse("A network may have at most {} layers.", kMaxDepth);
  Layer layer{this->outputs(), checked_width(outputs, "A layer's units"), activation, drops};
  layer.weight = parameters_;
  layer.bias = layer.weight + static_cast<size_t>(layer.outputs) * layer.inputs;
  parameters_ = layer.bias + layer.outputs;
  layers_.push_back(layer);
}

size_t Network::units() const {
  size_t units = inputs_;
  for (const Layer& layer : layers_) units += layer.outputs;
  return units;
}

void Network::initial_weights(Random random, std::span<float> weights) const {
  for (uint32_t index = 0; const Layer& layer : layers_) {
    const float bound = 1 / std::sqrt(static_cast<float>(layer.inputs));
    const std::span own = weights.subspan(layer.weight, layer.bias + layer.outputs - layer.weight);
    for (size_t i = 0; i < own.size(); i += 4) {
      const RandomBlock block = random.draw(Purpose::initial_weights, i / 4, index);
      for (size_t j = 0; j < 4 && i + j < own.size(); ++j) own[i + j] = bound * signed_unit(block.word[j]);
    }
    ++index;
  }
}

}  // namespace manyfit
