#include "ensemble/training/data/outer_scaling.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/nn/activations.hpp"

namespace manyfit {
namespace {

using graph::Shape;
using graph::Tensor;

constexpr const char* kInputScale = "scaling.inputs.scale";
constexpr const char* kInputShift = "scaling.inputs.shift";
constexpr const char* kOutputScale = "scaling.outputs.scale";
constexpr const char* kOutputShift = "scaling.outputs.shift";

/// One that broadcasts over a row.
Shape shape_of_channels(const InputScaling& inputs) {
  Shape shape(inputs.channels == Channels::first ? inputs.row_shape.size() : 1, 1);
  shape[0] = static_cast<int64_t>(count_channels(inputs.row_shape, inputs.channels));
  return shape;
}

Tensor scaled(const Tensor& x, const Tensor& scale, const Tensor& shift, const InputScaling& inputs) {
  Shape arranged = inputs.row_shape;
  arranged.insert(arranged.begin(), graph::kRows);
  const Tensor y = reshape(x, arranged) * scale + shift;
  return reshape(inputs.clips ? activate(y, Activation::smooth_clip) : y, x.shape());
}

const Network::Place* find_place(const Network& network, std::string_view name) {
  const auto found = std::ranges::find(network.places(), name,
                                       [](const auto& place) -> std::string_view { return place.variable->name; });
  return found == network.places().end() ? nullptr : &*found;
}

void absorb_channel_scaling(std::span<const Rescale> inputs, const Network::Place& scale, const Network::Place& shift,
                            std::span<float> weights) {
  const size_t stride = scale.variable->shape.size() > 1 ? inputs.size() / scale.size : 1;
  for (size_t channel = 0; channel < scale.size; ++channel) {
    float& factor = weights[scale.offset + channel];
    weights[shift.offset + channel] += factor * inputs[channel * stride].shift;
    factor *= inputs[channel * stride].scale;
  }
}

/// Only numbers are ever scaled, and they come first.
void absorb_input_scaling(std::span<const Rescale> numbers, const LayerKernel& layer, std::span<float> weights) {
  if (layer.kind == LayerKind::scale) {
    const std::span own = weights.subspan(layer.weight);
    for (size_t i = 0; i < numbers.size(); ++i) {
      const double factor = 1 + double{layer.gain} * own[i];
      own[i] = static_cast<float>((factor * numbers[i].scale - 1) / layer.gain);
      own[layer.inputs + i] += static_cast<float>(factor * numbers[i].shift);
    }
    return;
  }
  for (size_t unit = 0; unit < static_cast<size_t>(layer.outputs); ++unit) {
    double bias = weights[layer.bias + unit];
    for (size_t input = 0; float& weight : weights.subspan(layer.weight + unit * layer.inputs, numbers.size())) {
      bias += double{weight} * numbers[input].shift;
      weight *= numbers[input++].scale;
    }
    weights[layer.bias + unit] = static_cast<float>(bias);
  }
}

/// The step at the outputs is laid out like a dense layer with one input.
LayerKernel last_layer(const Network& network) {
  const Network::Place* scale = find_place(network, kOutputScale);
  if (scale == nullptr) return network.chain()->layers.back();
  LayerKernel step;
  step.inputs = 1;
  step.outputs = network.outputs();
  step.weight = scale->offset;
  step.bias = find_place(network, kOutputShift)->offset;
  return step;
}

void absorb_target_scaling(std::span<const Rescale> y, const Objective& objective, const LayerKernel& last,
                           std::span<float> weights) {
  const auto targets = static_cast<size_t>(objective.targets(last.outputs));
  for (size_t unit = 0; unit < static_cast<size_t>(last.outputs); ++unit) {
    const Rescale target = y[unit % targets];
    float& bias = weights[last.bias + unit];
    if (objective.link() == Link::variance && unit >= targets) break;  // its scale is always the model's
    if (has_log_link(objective.loss)) {
      bias += (objective.offset ? y.back().shift : 0) - std::log(target.scale);
      continue;
    }
    for (float& weight : weights.subspan(last.weight + unit * last.inputs, last.inputs)) weight /= target.scale;
    bias = (bias - target.shift) / target.scale;
  }
}

}  // namespace

graph::Computation with_outer_scaling(graph::Graph network, const InputScaling& inputs) {
  graph::Computation& all = computation_of(network);
  const Shape outputs{all.output->shape().back()};
  const Tensor output_scale = network.state(kOutputScale, outputs, {.mean = 1});
  all.output = *all.output * output_scale + network.state(kOutputShift, outputs);
  if (inputs.channels == Channels::none) return all;

  network.state(kInputScale, shape_of_channels(inputs), {.mean = 1});
  network.state(kInputShift, shape_of_channels(inputs));
  const auto nodes = std::make_shared<graph::Nodes>(true);
  const auto variables = collect<Tensor>(all.variables, [&](const Tensor& old) { return remake(*nodes, old, {}); });
  graph::Computation made = rewrite(all, nodes, [&](const Tensor& old, graph::Operands operands) {
    const Tensor same = remake(*nodes, old, operands);
    return node_of(old).is(graph::Role::input) ? scaled(same, variables.end()[-2], variables.back(), inputs) : same;
  });
  made.variables = variables;
  return made;
}

bool begins_and_ends_with_dense(const Network& network) {
  const Chain* chain = network.chain();
  return chain != nullptr && chain->shortcuts.empty() && chain->layers.front().kind == LayerKind::dense &&
         chain->layers.back().kind == LayerKind::dense && chain->layers.back().is_linear();
}

void absorb_scaling(std::span<const Rescale> rescale, const Network& network, const TrainingData& data,
                    std::span<float> weights) {
  if (const Network::Place* scale = find_place(network, kInputScale)) {
    absorb_channel_scaling(rescale.first(network.inputs()), *scale, *find_place(network, kInputShift), weights);
  } else if (const Chain* chain = network.chain()) {
    const std::vector<LayerKernel>& layers = chain->layers;
    absorb_input_scaling(rescale.first(data.scaled_inputs), layers[layers[0].kind == LayerKind::lookup ? 1 : 0],
                         weights);
  }
  if (!classifies(data.objective.loss))
    absorb_target_scaling(rescale.subspan(network.inputs()), data.objective, last_layer(network), weights);
}

size_t offset_of_output_bias(const Network& network) { return last_layer(network).bias; }

}  // namespace manyfit
