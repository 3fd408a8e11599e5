#include "ensemble/export/portable/prediction/prediction_graph.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <manyfit/detail/graph.hpp>

#include "ensemble/export/portable/prediction/outputs.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/evaluate.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/nn/composites.hpp"
#include "lib/nn/convolution.hpp"
#include "lib/program/lowering/simplify.hpp"

namespace manyfit::portable {
namespace {

/// Max pooling. Its own definition also settles which of equals gets the gradient, in tensors as large as all windows.
Tensor largest_in_windows(Tensor x, const graph::Node& call) {
  const std::vector<graph::Slide> slides = slides_of(call);
  for (auto axis = static_cast<int>(x.shape().size() - slides.size()); const graph::Slide& slide : slides) {
    const Tensor padded = pad(x, axis, slide.before, slide.after, -INFINITY);
    x = max(detail::windows(padded, axis, slide.size, slide.stride, slide.dilation), axis + 1);
    ++axis;
  }
  return x;
}

graph::Tensors in_format(const graph::Tensors& values, HasOperator has_operator) {
  const auto nodes = std::make_shared<graph::Nodes>();
  nodes->keeps = has_operator;
  return rewrite(values, [&](const Tensor& old, graph::Operands operands) {
    const graph::Node& node = node_of(old);
    return node.is(graph::composites::kMaxPool) && !has_operator(node) ? largest_in_windows(operands[0], node)
                                                                       : remake(*nodes, old, operands);
  });
}

}  // namespace

PredictionGraph::PredictionGraph(const Model& model, const ExportOptions& options, HasOperator has_operator)
    : groups_(model.predicting_groups().size()) {
  const auto nodes = std::make_shared<graph::Nodes>();
  const Figures figures(model, variables_);
  const EncodedRow row = encode_row(figures, *nodes);
  inputs = row.ports;
  outputs = output_ports(figures, options, row, mix_members(figures, row, options.uncertainty));
  finish(has_operator);
}

PredictionGraph PredictionGraph::routing(const Model& model, HasOperator has_operator) {
  const auto nodes = std::make_shared<graph::Nodes>();
  const auto [ports, position] = find_group(model.features, *nodes);
  std::vector<double> places(1 + model.groups.size(), -1);
  for (double next = 0; const size_t group : model.predicting_groups()) places[1 + group] = next++;
  PredictionGraph graph;
  graph.inputs = ports;
  graph.outputs = {{"group", take_nearest(constants(position, places, Type::integer), position + 1, 0), ""}};
  graph.finish(has_operator);
  return graph;
}

PredictionGraph::PredictionGraph(const StackExport& stack, HasOperator has_operator) {
  const auto nodes = std::make_shared<graph::Nodes>();
  const graph::Computation own = in_mode(stack.network.for_prediction().computation(), {}, nodes);
  for (const graph::Tensor& each : own.variables) {
    const auto& variable = node_of(each).variable;
    const Network::Place place = *std::ranges::find(stack.network.places(), variable.get(), &Network::Place::variable);
    const auto values_of = [&stack, place](Owner owner) {
      const float* first = stack.weights_of(owner.member) + place.offset;
      return std::vector<double>(first, first + place.size);
    };
    if (place.holder == Network::Holder::x) inputs.push_back({variable->name, each, "", true});
    if (place.holder == Network::Holder::member) variables_[variable.get()] = {variable, stack.members, values_of};
  }

  const Tensor& all = *own.output;
  if (stack.outputs.empty()) outputs.push_back({"output", all, "", true});
  for (size_t column = 0; const auto& [name, shape, type] : stack.outputs) {
    const size_t width = graph::count_of(shape);
    const Tensor part = columns(reshape(all, {graph::kRows, graph::count_of(all.shape())}), column, width);
    outputs.push_back({name, cast(reshape(part, shape), type), "", true});
    column += width;
  }
  finish(has_operator);
}

void PredictionGraph::finish(HasOperator has_operator) {
  graph::Tensors values;
  for (const std::vector<Port>* ports : {&inputs, &outputs})
    std::ranges::transform(*ports, std::back_inserter(values), &Port::value);
  values = graph::simplified(in_format(values, has_operator));
  analyse(values);

  // A feature may be called y_std. It keeps its name, since callers know it by that.
  std::set<std::string> taken;
  auto value = values.begin();
  for (std::vector<Port>* ports : {&inputs, &outputs}) {
    for (Port& port : *ports) {
      port.value = *value++;
      while (!taken.insert(port.name).second) port.name += '_';
    }
  }
}

void PredictionGraph::analyse(const graph::Tensors& results) {
  graph::Nodes& nodes = nodes_of(results[0]);
  facts_.resize(nodes.size());
  for (const int id : needed_by(results)) {
    const graph::Node& node = nodes[id];
    Facts& own = facts_[id];
    if (const auto entry = variables_.find(node.variable.get()); entry != variables_.end())
      own = {.stack = entry->second.members > 0 ? &entry->second : nullptr, .is_fitted = true};
    // A table must not make the file larger than the weights would.
    own.is_table = graph::row_axes(node.shape) == 0;
    int64_t largest = node.operands.empty() ? INT64_MAX : 0;
    for (const int operand : node.operands) {
      if (facts_[operand].stack != nullptr && !node.is(kSumOverMembers)) own.stack = facts_[operand].stack;
      own.is_table &= facts_[operand].is_table;
      own.is_fitted |= facts_[operand].is_fitted;
      largest = std::max(largest, graph::count_of(nodes[operand].shape));
    }
    own.is_table &= graph::count_of(node.shape) <= largest && node.op != graph::Op::dot;
    if (!own.is_table && !node.operands.empty()) operations_.push_back(nodes.tensor(id));
  }
}

std::vector<double> PredictionGraph::numbers_of(const Tensor& table, Owner owner) const {
  const auto values_of = [&](const graph::Variable& variable) { return variables_.at(&variable).values_of(owner); };
  const graph::Node& node = node_of(table);
  if (node.variable) return values_of(*node.variable);
  if (node.constant) return node.constant->numbers;
  return std::move(graph::evaluate({&table, 1}, {.values_of = values_of})[0].numbers);
}

/// Nothing but reshaping is ever done to texts.
const std::vector<std::string>& PredictionGraph::texts_of(const Tensor& table) {
  return node_of(table).constant ? node_of(table).constant->texts : texts_of(operand_of(table));
}

}  // namespace manyfit::portable
