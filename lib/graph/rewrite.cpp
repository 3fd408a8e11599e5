#include "lib/graph/rewrite.hpp"

#include <algorithm>
#include <bit>

#include "lib/core/vectors.hpp"

namespace manyfit::graph {

std::vector<int> needed_by(Operands results, int first) {
  if (results.empty()) return {};
  const Nodes& nodes = nodes_of(results);
  // A bit for each node, so that a small part of a large graph is soon found.
  std::vector<uint64_t> waiting(nodes.size() / 64 + 1);
  const auto await = [&](int id) { waiting[id / 64] |= uint64_t{id >= first} << id % 64; };
  std::ranges::for_each(results, await, id_of);
  std::vector<int> ids;
  for (auto word = static_cast<int>(waiting.size()); word-- > first / 64;) {
    while (waiting[word] != 0) {
      const int bit = 63 - std::countl_zero(waiting[word]);
      waiting[word] ^= uint64_t{1} << bit;
      std::ranges::for_each(nodes[ids.emplace_back(64 * word + bit)].operands, await);
    }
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

Tensors rewrite(Operands results, const Rule& rule, int first) {
  if (results.empty()) return {};
  Nodes& nodes = nodes_of(results);
  const std::vector<int> ids = needed_by(results, first);
  Tensors made;
  made.reserve(ids.size());
  const auto places = std::make_unique_for_overwrite<size_t[]>(nodes.size() - first);
  const auto made_of = [&](int id) { return id < first ? nodes.tensor(id) : made[places[id - first]]; };
  Tensors operands;
  for (const int id : ids) {
    operands.clear();
    std::ranges::transform(nodes[id].operands, std::back_inserter(operands), made_of);
    places[id - first] = made.size();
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
  for (Computation::Record& record : made.records) places.push_back(&record.value);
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
  Computation made =
      rewrite(computation, to, [&](const Tensor& old, Operands operands) { return remake(*to, old, operands); });
  to->stop_merging();
  return made;
}

}  // namespace manyfit::graph
