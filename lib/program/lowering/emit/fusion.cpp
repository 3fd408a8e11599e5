#include "lib/program/lowering/emit/fusion.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph {
namespace {

/// A waiting node keeps its operands' buffers alive, so there is a limit to them.
constexpr size_t kMostWaiting = 32;
static_assert(kMostWaiting <= program::kMaxSteps);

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
        node.op == Op::sum ? Call{id, Function::add, {node.operands[0], id}} : Call{id, node.function, node.operands};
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

/// Gives each result a slot. A temporary is free again after the step that last reads it.
std::vector<program::Step> steps_of(const std::vector<Call>& calls, const Fused& fused) {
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

bool has(const std::vector<int>& ids, int id) { return std::ranges::find(ids, id) != ids.end(); }

/// For each node, whether it is stored however functions are fused.
std::vector<bool> stored_anyway(Operands results) {
  const Nodes& nodes = nodes_of(results);
  std::vector<bool> stored(nodes.size());
  for (const int id : needed_by(results)) {
    const Node& node = nodes[id];
    stored[id] = node.op != Op::function;
    for (const int operand : node.operands) {
      if (node.op != Op::function || nodes[operand].shape != node.shape) stored[operand] = true;
    }
  }
  return stored;
}

}  // namespace

Tensors with_cheap_values_repeated(Operands results) {
  if (results.empty()) return {};
  const Nodes& nodes = nodes_of(results);
  const std::vector<bool> stored = stored_anyway(results);
  const std::vector<int> uses = count_uses(results);
  const auto is_cheap = [&](int id) {
    constexpr int kFewUses = 3;
    const Node& node = nodes[id];
    if (stored[id] || uses[id] > kFewUses || node.function < Function::add || node.function > Function::multiply)
      return false;
    const auto whole = collect_if<int>(
        node.operands, [&](int operand) { return nodes[operand].shape == node.shape; }, std::identity());
    return whole.empty() || (whole.size() == 1 && stored[whole[0]]);
  };
  const auto to = std::make_shared<Nodes>();
  return rewrite(results, [&](const Tensor& old, Operands operands) {
    const std::vector<int>& ids = node_of(old).operands;
    Tensors own(operands.begin(), operands.end());
    for (size_t i = 0; i < ids.size(); ++i) {
      if (is_cheap(ids[i])) own[i] = i > 0 && ids[i] == ids[i - 1] ? own[i - 1] : to->add(node_of(own[i]));
    }
    return remake(*to, old, own);
  });
}

void Fusion::add(int id, Stage stage) {
  Queue& queue = *queues_.try_emplace({stage, loops_of(nodes_, id)}).first;
  if (queue.second.size() == kMostWaiting) settle_queue(queue);
  queue.second.push_back(id);
  queue_of_[id] = &queue;
}

void Fusion::settle(std::span<const int> ids) {
  for (size_t first = 0; first < ids.size(); ++first) {
    if (queue_of_[ids[first]] == nullptr) continue;
    Queue& queue = *queue_of_[ids[first]];
    // To store a few vectors costs less than to start another map.
    constexpr int64_t kFewValues = 64;
    if (count_of(queue.first.second, kFewValues) <= kFewValues) {
      settle_queue(queue);
      continue;
    }
    std::vector<int> order;
    for (const int id : ids.subspan(first)) {
      if (queue_of_[id] == &queue) take(id, queue, order);
    }
    emit_in_order(order, queue.first.first);
  }
}

void Fusion::settle_all() {
  for (Queue& queue : queues_) settle_queue(queue);
}

void Fusion::settle_queue(Queue& queue) {
  std::vector<int> order;
  while (!queue.second.empty()) take(queue.second.front(), queue, order);
  emit_in_order(order, queue.first.first);
}

void Fusion::take(int id, Queue& queue, std::vector<int>& order) {
  // Shapes and stages only grow from function to function, so another queue's node needs none of this one's.
  for (const int operand : nodes_[id].operands)
    queue_of_[operand] == &queue ? take(operand, queue, order) : settle({&operand, 1});
  std::erase(queue.second, id);
  queue_of_[id] = nullptr;
  order.push_back(id);
}

void Fusion::emit_in_order(const std::vector<int>& order, Stage stage) {
  for (auto next = order.begin(); next != order.end();) {
    Fused fused{stage};
    std::vector<int> members;
    const auto fits = [&](int id) {
      return fused.results.size() + 1 + fused.inputs.size() + nodes_[id].operands.size() <= program::kMaxOperands;
    };
    for (; next != order.end() && fits(*next); ++next) {
      for (const int operand : nodes_[*next].operands) {
        if (has(members, operand)) {
          if (--unread_[operand] == 0) std::erase(fused.results, operand);
        } else if (!has(fused.inputs, operand)) {
          fused.inputs.push_back(operand);
        }
      }
      members.push_back(*next);
      fused.results.push_back(*next);
    }
    fused.steps = steps_of(calls_of(nodes_, members, fused), fused);
    emit_(fused);
  }
}

}  // namespace manyfit::graph
