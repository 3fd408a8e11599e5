#include "ensemble/own/network_traits.hpp"

#include <algorithm>
#include <utility>

#include "lib/graph/rewrite.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit {
namespace {

using graph::Node;
using graph::Op;
using graph::row_axes;
using graph::Tensor;
using graph::Type;

bool only_moves_values(const Node& node) {
  return node.op == Op::reshape || node.op == Op::transpose || node.op == Op::slice || node.op == Op::broadcast ||
         node.op == Op::cast;
}

/// The first tensor that has the same values.
Tensor origin_of(Tensor x) {
  while (only_moves_values(node_of(x))) x = operand_of(x);
  return x;
}

bool is_of_input(const Tensor& x) { return node_of(origin_of(x)).is(graph::Role::input); }

/// Whether the input's values are still in their order, whatever was done to each.
bool keeps_order(const Tensor& x) {
  const graph::Nodes& nodes = nodes_of(x);
  return std::ranges::none_of(graph::needed_by({&x, 1}), [&](int id) {
    return (nodes[id].op == Op::transpose || nodes[id].op == Op::gather) && row_axes(nodes[id].shape) > 0;
  });
}

/// Whether y is a sum in which one term is a product with weights, or a bias.
bool ends_linear(const Tensor& y) {
  const graph::Nodes& nodes = nodes_of(y);
  std::vector<bool> is_linear(nodes.size());
  for (const int id : graph::needed_by({&y, 1})) {
    const Node& node = nodes[id];
    const bool passes_on = only_moves_values(node) || node.is(Function::add) || node.is(graph::composites::kMean) ||
                           node.op == Op::sum || node.op == Op::max || node.op == Op::concatenate;
    is_linear[id] = node.is(graph::Role::parameter) || node.is(graph::composites::kMatmul) || node.op == Op::dot ||
                    node.is(graph::composites::kConv) ||
                    (passes_on && std::ranges::any_of(node.operands, [&](int operand) { return is_linear[operand]; }));
  }
  return is_linear[id_of(y)];
}

}  // namespace

NetworkTraits traits_of(const graph::Computation& network) {
  const auto is_input = [](const Tensor& each) { return node_of(each).is(graph::Role::input); };
  const Tensor x = *std::ranges::find_if(network.variables, is_input);
  NetworkTraits traits{.row_shape = graph::without_axes(x.shape(), {0}),
                       .reads_integers = x.type() != Type::real,
                       .tokens = x.type() == Type::integer ? graph::kMaxInteger : 0,
                       .mixes_rows = mixes_rows(network),
                       .ends_linear = ends_linear(*network.output)};
  const int64_t values = graph::count_of(x.shape());
  bool has_convolved = false;
  for (const int id : graph::needed_by({&*network.output, 1})) {
    const Tensor y = network.nodes->tensor(id);
    const Node& node = node_of(y);
    traits.reads_integers |= node.op == Op::cast && node.type == Type::integer && is_of_input(y);
    if (node.op == Op::gather && row_axes(operand_of(y).shape()) == 0) {
      const Tensor ids = operand_of(y, 1);
      const int64_t entries = operand_of(y).shape()[node.integers[0]];
      if (is_of_input(ids) && graph::count_of(ids.shape()) >= values)
        traits.tokens = traits.tokens > 0 ? std::min(traits.tokens, entries) : entries;
    }
    if (node.is(graph::composites::kConv) && !std::exchange(has_convolved, true)) {
      const Tensor image = operand_of(y);
      traits.has_channels_first = keeps_order(image);
      if (traits.has_channels_first && graph::has_rows_first(image.shape()) && graph::count_of(image.shape()) == values)
        traits.row_shape = graph::without_axes(image.shape(), {0});
    }
  }
  if (traits.row_shape.empty()) traits.row_shape = {1};
  return traits;
}

bool mixes_rows(const graph::Computation& network) {
  const graph::Nodes& nodes = *network.nodes;
  return std::ranges::any_of(graph::needed_by({&*network.output, 1}), [&](int id) {
    const int own = row_axes(nodes[id].shape);
    const auto has_rows = [&](int operand) { return row_axes(nodes[operand].shape) > 0; };
    return own > 1 || (own == 0 && std::ranges::any_of(nodes[id].operands, has_rows));
  });
}

bool gives_probabilities(const graph::Computation& network) {
  const Tensor last = origin_of(*network.output);
  return node_of(last).is(graph::composites::kSoftmax) || activation_of(last) == Activation::sigmoid;
}

}  // namespace manyfit
