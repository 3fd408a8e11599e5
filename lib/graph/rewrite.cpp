#include "lib/graph/rewrite.hpp"

#include <algorithm>
#include <queue>

#include "lib/core/vectors.hpp"

namespace manyfit::graph {

std::vector<int> needed_by(Operands results) {
  // From the last back, so that the work follows what is needed, and not the size of the graph.
  std::priority_queue<int> waiting;
  for (const Tensor& result : results) waiting.push(id_of(result));
  std::vector<int> ids;
  while (!waiting.empty()) {
    const int id = waiting.top();
    waiting.pop();
    if (!ids.empty() && ids.back() == id) continue;
    ids.push_back(id);
    for (const int operand : (*Nodes::of(results[0]))[id].operands) waiting.push(operand);
  }
  std::ranges::reverse(ids);
  return ids;
}

std::vector<int> count_uses(Operands results) {
  if (results.empty()) return {};
  const Nodes& nodes = nodes_of(results);
  std::vector<int> uses(nodes.size());
  for (const Tensor& result : results) ++uses[id_of(result)];
  for (const int id : needed_by(results)) {
    for (const int operand : nodes[id].operands) ++uses[operand];
  }
  return uses;
}

Tensors rewrite(Operands results, const Rule& rule) {
  if (results.empty()) return {};
  Nodes& nodes = nodes_of(results);
  const std::vector<int> ids = needed_by(results);
  Tensors made;
  made.reserve(ids.size());
  const auto made_of = [&](int id) { return made[std::ranges::lower_bound(ids, id) - ids.begin()]; };
  Tensors operands;
  for (const int id : ids) {
    operands.clear();
    std::ranges::transform(nodes[id].operands, std::back_inserter(operands), made_of);
    made.push_back(rule(nodes.tensor(id), operands));
  }
  return collect<Tensor>(results, [&](const Tensor& result) { return made_of(id_of(result)); });
}

Computation rewrite(const Computation& computation, std::shared_ptr<Nodes> to, const Rule& rule) {
  Computation made = computation;
  made.nodes = std::move(to);
  std::vector<Tensor*> places(made.variables.size());
  std::ranges::transform(made.variables, places.begin(), [](Tensor& variable) { return &variable; });
  for (std::optional<Tensor>* result : {&made.output, &made.loss}) {
    if (*result) places.push_back(&**result);
  }
  for (auto& [state, value] : made.updates) places.insert(places.end(), {&state, &value});
  const Tensors rewritten = rewrite(collect<Tensor>(places, [](const Tensor* place) { return *place; }), rule);
  for (size_t i = 0; i < places.size(); ++i) *places[i] = rewritten[i];
  return made;
}

Tensor remake(Nodes& to, const Tensor& old, Operands operands) {
  Node node = node_of(old);
  if (node.op == Op::composite && node.composite->define != nullptr && !to.keeps(node))
    return node.composite->define(operands, node);
  std::ranges::transform(operands, node.operands.begin(), id_of);
  return to.add(std::move(node));
}

Computation compacted(const Computation& computation) {
  const auto to = std::make_shared<Nodes>(true);
  for (const Tensor& variable : computation.variables) remake(*to, variable, {});
  return rewrite(computation, to, [&](const Tensor& old, Operands operands) { return remake(*to, old, operands); });
}

}  // namespace manyfit::graph
