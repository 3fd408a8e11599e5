#include "ensemble/own/own_loss.hpp"

#include <algorithm>
#include <numeric>

#include "ensemble/own/network_traits.hpp"
#include "lib/core/fail.hpp"
#include "lib/graph/evaluate.hpp"
#include "lib/graph/gradient.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/nn/rows.hpp"

namespace manyfit {
namespace {

using graph::Computation;
using graph::kRows;
using graph::Role;
using graph::Tensor;

/// Copies a function of two inputs to the graph of its arguments.
Tensor applied(const Computation& function, const Tensor& result, const Tensor& first, const Tensor& second) {
  graph::Nodes& to = nodes_of(first);
  const auto inputs =
      std::ranges::find_if(function.variables, [](const Tensor& x) { return node_of(x).is(Role::input); });
  return graph::rewrite({&result, 1}, [&](const Tensor& old, graph::Operands operands) {
    if (!node_of(old).variable) return remake(to, old, operands);
    if (!node_of(old).is(Role::input)) refuse("⟦loss⟧ has weights of its own, which an ensemble would not train.");
    return cast(reshape(is_same(old, *inputs) ? first : second, old.shape()), old.type());
  })[0];
}

/// `row_by_row` counts the rows by the engine's factor for the mean, which is right even for a shard. But validation
/// has no such factor, and weights are a part of it.
Tensor with_rows_counted(const Tensor& losses, bool is_weighted) {
  graph::Nodes& nodes = nodes_of(losses);
  const Tensor of_rows = 1 / fact(nodes, graph::Fact::rows);
  return graph::rewrite({&losses, 1}, [&](const Tensor& old, graph::Operands operands) {
    const graph::Node& node = node_of(old);
    if (node.op == graph::Op::fact && node.integers[0] == static_cast<int64_t>(graph::Fact::loss_scale))
      return is_weighted ? of_rows : where(old > 0, old, of_rows);
    return node.variable ? old : remake(nodes, old, operands);
  })[0];
}

}  // namespace

OwnLoss::OwnLoss(const Network& traced, Encoding encoding) : encoding_(std::move(encoding)) {
  const auto& [objective, outputs, scales, shifts, takes_log_odds] = encoding_;
  const int targets = objective.targets(outputs);
  graph::Graph graph;
  Tensor given = graph.input("outputs", {kRows, outputs});
  const Tensor y = graph.input("y", {kRows, objective.columns_of_y(targets)});
  Tensor wanted = slice(y, 1, 0, targets);
  if (takes_log_odds) given = slice(given, 1, 1, 2) - slice(given, 1, 0, 1);
  if (!scales.empty()) {
    const Tensor scale = graph.constant(scales, {targets});
    const Tensor shift = graph.constant(shifts, {targets});
    // A target without weight is coded as 0, at which the loss may be no number.
    if (objective.weighted) wanted = where(slice(y, 1, targets, int64_t{2} * targets) > 0, wanted, 1);
    for (Tensor* coded : {&given, &wanted}) *coded = *coded * scale + shift;
  }

  Computation function = traced.computation();
  if (const auto by_row = function.loss ? row_by_row(function) : std::nullopt) function = *by_row;
  Tensor losses = applied(function, function.loss ? *function.loss : *function.output, given, wanted);
  losses = with_rows_counted(losses, objective.weighted);
  mixes_rows_ = losses.shape().empty() || (function.output && manyfit::mixes_rows(function));
  if (!losses.shape().empty()) losses = reshape(losses, {kRows, graph::count_of(losses.shape())});
  is_by_target_ = losses.shape() == graph::Shape{kRows, targets};

  if (objective.weighted) {
    if (losses.shape().empty()) {
      refuse(
          "⟦loss⟧ is no mean of one loss for each row, so it cannot weigh rows, nor leave out missing targets. Let it "
          "return a loss for each row.");
    }
    losses = losses * slice(y, 1, targets, is_by_target_ ? 2 * targets : targets + 1);
  }
  graph.loss(losses.shape().empty() ? losses : mean(losses, 1));
  loss_ = compacted(computation_of(graph));
}

OwnLoss OwnLoss::with_gain(double factor) const {
  OwnLoss same = *this;
  same.gain_ = factor;
  return same;
}

void OwnLoss::add_to(Computation& network) const {
  const Tensor y = declare(network, *node_of(loss_.variables[1]).variable);
  const Tensor loss = applied(loss_, *loss_.loss, *network.output, y);
  const auto amplified = [&](const Tensor& dy) { return std::vector{dy * gain_}; };
  network.loss = gain_ == 1 ? loss : with_gradient(loss, {loss}, amplified);
}

std::vector<double> OwnLoss::evaluated(const Tensor& result, const std::vector<double>& outputs,
                                       const std::vector<double>& y) const {
  const size_t rows = outputs.size() / encoding_.outputs;
  graph::Leaves leaves{.values_of = [&](const graph::Variable& input) { return input.name == "y" ? y : outputs; }};
  leaves.facts[static_cast<size_t>(graph::Fact::rows)] = static_cast<double>(rows);
  return graph::evaluate({&result, 1}, leaves)[0].numbers;
}

std::vector<double> OwnLoss::gradient(const std::vector<double>& outputs, const std::vector<double>& y) const {
  const Computation copy = compacted(loss_);  // differentiation adds nodes
  const Tensor losses = copy.loss->shape().empty() ? *copy.loss * fact(*copy.nodes, graph::Fact::rows) : *copy.loss;
  return evaluated(gradient_of_sum(losses, copy.variables[0]), outputs, y);
}

double OwnLoss::of(const std::vector<double>& outputs, const std::vector<double>& y) const {
  const Objective& objective = encoding_.objective;
  const std::vector<double> losses = evaluated(*loss_.loss, outputs, y);
  const auto targets = static_cast<size_t>(objective.targets(encoding_.outputs));
  double weight = objective.weighted ? 0 : static_cast<double>(losses.size());
  for (size_t i = 0; objective.weighted && i < y.size(); ++i)
    weight += i % (2 * targets) < targets ? 0 : y[i] / static_cast<double>(targets);
  return std::reduce(losses.begin(), losses.end()) / weight;
}

}  // namespace manyfit
