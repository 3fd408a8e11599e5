#include "lib/program/lowering/fusion.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"

namespace manyfit::graph {
namespace {

/// Gives each member a slot. A temporary is free again after the step that last reads it.
std::vector<program::Step> steps_of(const Nodes& nodes, const std::vector<int>& members, const Fused& fused) {
  std::map<int, uint8_t> slots;
  for (const auto* list : {&fused.results, &fused.inputs}) {
    for (const int id : *list) slots.emplace(id, slots.size());
  }
  const auto first_temporary = static_cast<uint8_t>(slots.size());
  std::map<int, int> last_reader;
  for (const int id : members) {
    for (const int operand : nodes[id].operands) last_reader[operand] = id;
  }

  std::vector<uint8_t> spare;
  uint8_t next = first_temporary;
  return collect<program::Step>(members, [&](const int id) {
    const std::vector<int>& operands = nodes[id].operands;
    program::Step step{nodes[id].function, 0, {}};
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

}  // namespace

void Fusion::add(int id, Stage stage) {
  const Node& node = nodes_[id];
  const Groups::key_type key{stage, node.shape};
  if (const auto entry = open_.find(key); entry != open_.end()) {
    const Group& group = entry->second;
    const size_t at_worst = group.inputs.size() + node.operands.size() + group.awaited + 1;
    if (at_worst > program::kMaxOperands || group.members.size() == program::kMaxSteps) close(entry);
  }
  const auto entry = open_.try_emplace(key).first;
  Group& group = entry->second;
  for (const int operand : node.operands) {
    if (group_of_[operand] == entry) {
      if (--unread_[operand] == 0) --group.awaited;
    } else if (std::ranges::find(group.inputs, operand) == group.inputs.end()) {
      settle(operand);
      group.inputs.push_back(operand);
    }
  }
  group.members.push_back(id);
  ++group.awaited;
  group_of_[id] = entry;
}

void Fusion::settle(int id) {
  if (group_of_[id]) close(*group_of_[id]);
}

void Fusion::settle_all() {
  while (!open_.empty()) close(open_.begin());
}

void Fusion::close(Groups::iterator entry) {
  const Stage stage = entry->first.first;
  const Group group = std::move(entry->second);
  open_.erase(entry);
  for (const int id : group.members) group_of_[id].reset();
  Fused fused{stage,
              collect_if<int>(
                  group.members, [&](int id) { return unread_[id] > 0; }, std::identity()),
              group.inputs};
  fused.steps = steps_of(nodes_, group.members, fused);
  emit_(fused);
}

}  // namespace manyfit::graph
