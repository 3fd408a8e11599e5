#include "ensemble/own/own_network.hpp"

#include <algorithm>
#include <map>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit {
namespace {

using graph::Computation;
using graph::count_of;
using graph::kRows;
using graph::Node;
using graph::Role;
using graph::Shape;
using graph::Tensor;
using graph::without_units;

bool is_input(const Tensor& variable) { return node_of(variable).is(Role::input); }
const std::string& name_of(const Tensor& variable) { return node_of(variable).variable->name; }

/// Without a loss and its inputs, and with only this mode's side of each choice between the two.
Computation in_one_mode(const Network& network, bool training) {
  Computation bare{network.computation().nodes, {}, network.computation().output};
  if (training) bare.updates = network.computation().updates;
  for (size_t index = 0; const Network::Place& place : network.places()) {
    if (place.holder != Network::Holder::y) bare.variables.push_back(network.computation().variables[index]);
    ++index;
  }
  const auto to = std::make_shared<graph::Nodes>();
  return compacted(rewrite(bare, to, [&](const Tensor& old, graph::Operands operands) {
    const auto is_mode = [](const Node& node) {
      return node.op == graph::Op::fact && node.integers[0] == static_cast<int64_t>(graph::Fact::training);
    };
    if (!node_of(old).is(Function::where) || !is_mode(node_of(operands[0]))) return remake(*to, old, operands);
    return broadcast_to(cast(operands[training ? 1 : 2], old.type()), old.shape());
  }));
}

/// A state that only evaluation reads, and that training never renews.
std::optional<std::string> stale_state(const Computation& training, const Computation& evaluation) {
  std::vector<int> in_training = count_uses(training.results());
  for (const auto& [state, value] : training.updates) ++in_training[id_of(state)];
  const std::vector<int> in_evaluation = count_uses(evaluation.results());
  for (const Tensor& state : evaluation.variables) {
    if (!node_of(state).is(Role::state) || in_evaluation[id_of(state)] == 0) continue;
    const auto same = std::ranges::find(training.variables, name_of(state), name_of);
    if (in_training[id_of(*same)] == 0) return name_of(state);
  }
  return std::nullopt;
}

Shape row_of(const Tensor& x) {
  Shape shape = x.shape();
  std::erase(shape, kRows);
  return shape;
}

/// Where a parameter first meets the rows, or nowhere.
std::optional<Tensor> first_use(const Computation& network, const Tensor& parameter) {
  const graph::Nodes& nodes = *network.nodes;
  std::vector<bool> follows(nodes.size());
  follows[id_of(parameter)] = true;
  for (int id = id_of(parameter) + 1; id < std::ssize(nodes); ++id) {
    follows[id] = std::ranges::any_of(nodes[id].operands, [&](int operand) { return follows[operand]; });
    if (follows[id] && graph::row_axes(nodes[id].shape) > 0) return network.nodes->tensor(id);
  }
  return std::nullopt;
}

}  // namespace

OwnNetwork::OwnNetwork(std::string name, const Network& training, const Network& evaluation, double dropout,
                       InitialValues initial)
    : name_(std::move(name)), dropout_(dropout), initial_(std::move(initial)) {
  const auto check = [&](bool holds, std::string_view problem) {
    if (!holds) refuse("The network {} {}.", excerpt(name_), problem);
  };
  const Computation& given = training.computation();
  for (const auto& [state, value] : given.updates) {
    const std::vector<int> uses = graph::count_uses({&value, 1});
    for (size_t index = 0; index < given.variables.size(); ++index) {
      check(training.places()[index].holder != Network::Holder::y || uses[index] == 0,
            "renews a state from the loss's inputs, which an ensemble does not give it");
    }
  }
  training_ = in_one_mode(training, true);
  evaluation_ = in_one_mode(evaluation, false);
  for (const Computation* mode : {&training_, &evaluation_})
    check(std::ranges::count_if(mode->variables, is_input) == 1, "must take one input. Join them into one array");
  check(!mixes_rows(evaluation_),
        "mixes the rows outside training too, so a row's prediction would depend on the others. Give its batch "
        "normalisation running statistics");
  if (const auto state = stale_state(training_, evaluation_)) {
    refuse("The network {} predicts with {}, which it does not renew in training. Let the network itself renew it.",
           excerpt(name_), excerpt(*state));
  }
  traits_ = traits_of(training_);
}

bool OwnNetwork::gives_log_odds(const Objective& objective, int outputs) const {
  return objective.link() == Link::softmax && outputs == 2 && evaluation_.output &&
         count_of(evaluation_.output->shape()) == 1;
}

void OwnNetwork::check_fit(const Shape& row_shape, const Objective& objective, int outputs) const {
  const Shape taken = row_of(*std::ranges::find_if(evaluation_.variables, is_input));
  const auto is_like = [&](const Shape& own) { return without_units(own) == without_units(row_shape); };
  if (count_of(taken) != count_of(row_shape) ||
      !(taken.size() <= 1 || row_shape.size() == 1 || is_like(taken) || is_like(traits_.row_shape))) {
    refuse("The network {} takes rows of {}, and these are {}.", excerpt(name_), graph::to_text(taken),
           graph::to_text(row_shape));
  }
  const bool has_classes = classifies(objective.loss);
  const int64_t given = count_of(evaluation_.output->shape());
  if (given != outputs && !gives_log_odds(objective, outputs)) {
    refuse(
        "The network {} gives [{}] for each row, and [{}] is needed: {} for each {}. Make its last layer that wide{}.",
        excerpt(name_), given, outputs, objective.parts(), objective.link() == Link::softmax ? "class" : "target",
        has_classes || outputs > 1 ? "" : " or, if the target has classes, give ⟦task=classification⟧");
  }
  if (has_classes && gives_probabilities(evaluation_)) {
    refuse("The network {} ends in a softmax or a sigmoid, and an ensemble takes logits. Leave that last step out.",
           excerpt(name_));
  }
}

graph::Graph OwnNetwork::build(const Shape& row_shape, const Objective& objective, int outputs) const {
  check_fit(row_shape, objective, outputs);
  graph::Graph graph;
  Computation& made = computation_of(graph);
  const Tensor x = graph.input("x", {kRows, count_of(row_shape)});
  std::map<std::string, Tensor> variables;
  for (const Tensor& old : training_.variables) {
    if (!is_input(old)) variables[name_of(old)] = declare(made, *node_of(old).variable);
  }
  const auto copy_of = [&](const Computation& mode) {
    return rewrite(mode, made.nodes, [&](const Tensor& old, graph::Operands operands) {
      if (!node_of(old).variable) return remake(*made.nodes, old, operands);
      return is_input(old) ? cast(reshape(x, old.shape()), old.type()) : variables.at(name_of(old));
    });
  };

  const Computation trained = copy_of(training_);
  for (const auto& [state, value] : trained.updates) graph.update(state, value);
  Tensor y = *trained.output;
  if (!are_equal(training_, evaluation_)) y = where(graph.training(), y, *copy_of(evaluation_).output);
  y = reshape(y, {kRows, count_of(y.shape())});
  graph.output(gives_log_odds(objective, outputs) ? graph::concatenate({y * -0.5, y * 0.5}, 1) : y);
  return graph;
}

detail::LayerRecords OwnNetwork::layers() const {
  detail::LayerRecords layers{{"input", row_of(*std::ranges::find_if(evaluation_.variables, is_input))}};
  std::map<std::string, std::pair<int, detail::LayerRecord>> groups;  // each with the node that it ends at
  for (const Tensor& variable : evaluation_.variables) {
    if (!node_of(variable).is(Role::parameter)) continue;
    const std::string group = name_of(variable).substr(0, name_of(variable).rfind('.'));
    auto& [end, layer] = groups[group];
    layer.text = group;
    layer.parameters += count_of(variable.shape());
    const std::optional<Tensor> y = first_use(evaluation_, variable);
    if (!y || id_of(*y) < end) continue;
    end = id_of(*y);
    layer.shape = row_of(*y);
    // An LSTM's node has its last cell state as one more step.
    if (node_of(*y).is(graph::composites::kLstm)) --layer.shape.end()[-2];
  }
  std::multimap<int, detail::LayerRecord> in_order;
  for (const auto& [name, group] : groups) in_order.insert(group);
  for (const auto& [end, layer] : in_order) layers.push_back(layer);
  layers.push_back({"output", row_of(*evaluation_.output)});
  return layers;
}

}  // namespace manyfit
