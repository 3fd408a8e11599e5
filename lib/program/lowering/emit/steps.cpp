#include "lib/program/lowering/emit/steps.hpp"

#include <algorithm>
#include <map>

#include "lib/core/vectors.hpp"

namespace manyfit::graph {
namespace {

/// A step whose result and operands are still nodes.
struct Call {
  int result;
  Function function;
  std::vector<int> operands;
};

/// The function that does `first` and then `second`, of which the result of `first` is the operand on that `side`.
std::optional<Function> pair_of(Function first, Function second, size_t side) {
  if (second == Function::multiply) {
    if (first == Function::add) return Function::add_multiply;
    if (first == Function::subtract) return Function::subtract_multiply;
    if (first == Function::multiply) return Function::multiply_multiply;
  } else if (second == Function::add) {
    if (first == Function::add) return Function::add_add;
    if (first == Function::multiply) return Function::multiply_add;
  } else if (second == Function::subtract && first == Function::multiply) {
    return side == 0 ? Function::multiply_subtract : Function::multiply_subtract_from;
  }
  return std::nullopt;
}

/// One for each member, or for two where only the second reads the first.
std::vector<Call> calls_of(const Nodes& nodes, const std::vector<int>& members, const Fused& fused) {
  std::map<int, int> reads;
  for (const int id : fused.results) ++reads[id];
  for (const int id : members) {
    for (const int operand : nodes[id].operands) ++reads[operand];
  }
  std::vector<Call> calls;
  for (const int id : members) {
    const Node& node = nodes[id];
    Call next =
        is_reduction(node) ? Call{id, combining(node), {node.operands[0], id}} : Call{id, node.function, node.operands};
    if (!calls.empty() && reads[calls.back().result] == 1) {
      Call& last = calls.back();
      const size_t side = std::ranges::find(next.operands, last.result) - next.operands.begin();
      if (const auto pair = side < 2 ? pair_of(last.function, next.function, side) : std::nullopt) {
        last = {id, *pair, {last.operands[0], last.operands[1], next.operands[1 - side]}};
        continue;
      }
    }
    calls.push_back(std::move(next));
  }
  return calls;
}

}  // namespace

/// Gives each result a slot. A temporary is free again after the step that last reads it.
std::vector<program::Step> steps_of(const Nodes& nodes, const std::vector<int>& members, const Fused& fused) {
  const std::vector<Call> calls = calls_of(nodes, members, fused);
  std::map<int, uint8_t> slots;
  for (const auto* list : {&fused.results, &fused.inputs}) {
    for (const int id : *list) slots.emplace(id, slots.size());
  }
  const auto first_temporary = static_cast<uint8_t>(slots.size());
  std::map<int, int> last_reader;
  for (const Call& call : calls) {
    for (const int operand : call.operands) last_reader[operand] = call.result;
  }

  std::vector<uint8_t> spare;
  uint8_t next = first_temporary;
  return collect<program::Step>(calls, [&](const Call& call) {
    const auto& [id, function, operands] = call;
    program::Step step{function, 0, {}};
    for (size_t i = 0; i < std::size(step.operands); ++i)
      step.operands[i] = slots.at(operands[std::min(i, operands.size() - 1)]);
    for (const int operand : operands) {
      if (slots.at(operand) >= first_temporary && last_reader[operand] == id) {
        spare.push_back(slots.at(operand));
        last_reader[operand] = -1;
      }
    }
    if (!slots.contains(id)) {
      if (spare.empty()) spare.push_back(next++);
      slots[id] = spare.back();
      spare.pop_back();
    }
    step.result = slots[id];
    return step;
  });
}

}  // namespace manyfit::graph
