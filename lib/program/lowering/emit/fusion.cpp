#include "lib/program/lowering/emit/fusion.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"

namespace manyfit::graph {
namespace {

bool has(const std::vector<int>& ids, int id) { return std::ranges::find(ids, id) != ids.end(); }

/// An instruction or two for each vector.
bool is_cheap(const Node& node) {
  return node.op == Op::function && node.function >= Function::add && node.function <= Function::where &&
         node.function != Function::divide && node.function != Function::power;
}

int64_t size_of(const Shape& shape) {
  constexpr int64_t kUsualRows = 64;
  return count_of(shape, kUsualRows);
}

/// How many cheap functions cost as much as storing a value and loading it, in the cache that such tensors fit in.
size_t worth_of_storing(const Shape& shape) {
  const int64_t values = size_of(shape);
  return values <= 1 << 13 ? 2 : values <= 1 << 15 ? 6 : 20;
}

int under_views(const Nodes& nodes, int id) {
  while (is_view(nodes[id])) id = nodes[id].operands[0];
  return id;
}

}  // namespace

Fusion::Fusion(const Emitted& graph, std::function<void(const std::vector<int>&)> prepare,
               std::function<void(const Fused&)> emit)
    : graph_(graph),
      nodes_(graph.nodes),
      is_for_cpu_(graph.list.layout() != Layout::plain),
      limits_(is_for_cpu_ ? program::kMapInLanes : program::kPlainMap),
      prepare_(std::move(prepare)),
      emit_(std::move(emit)),
      kinds_(nodes_.size(), -1),
      readers_(nodes_.size()),
      must_store_(nodes_.size()),
      is_emitted_(nodes_.size()) {
  std::map<std::pair<Stage, Shape>, int> known;
  for (const int id : graph.needed) {
    const Node& node = nodes_[id];
    if (graph.places[id].sum < 0 && (node.op == Op::function || can_reduce_in_map(id))) {
      const Stage stage = is_reduction(node) ? Stage::chunk : graph.stages[id];
      const auto [entry, is_new] = known.try_emplace({stage, loops_of(nodes_, id)}, all_kinds_.size());
      if (is_new) all_kinds_.push_back({stage, &loops_of(nodes_, id)});
      kinds_[id] = entry->second;
    }
    must_store_[id] = node.op != Op::function;
    for (const int operand : node.operands) {
      if (takes(id)) readers_[operand].push_back(id);
      if (!are_fused(operand, id)) must_store_[operand] = true;
    }
  }
}

/// In lanes, a map reduces along the positions. The rows, if they go too, are left to a kernel.
bool Fusion::can_reduce_in_map(int id) const {
  constexpr int64_t kFewPositions = 4;
  constexpr int64_t kManyPositions = 4096;  // for one float to add up
  if (!is_reduction(nodes_[id]) || !graph_.list.runs_in_lanes(loops_of(nodes_, id))) return false;
  const int64_t positions = count_of(loops_of(nodes_, id)) / count_of(nodes_[id].shape);
  return positions >= kFewPositions && positions <= kManyPositions;
}

bool Fusion::are_fused(int operand, int reader) const {
  return takes(reader) && kinds_[operand] == kinds_[reader] && nodes_[operand].op == Op::function;
}

bool Fusion::add(int id) {
  const Node& node = nodes_[id];
  if (is_reduction(node)) {
    const bool has_own_kernel =
        row_axes(node.shape) == 0 && (!are_fused(node.operands[0], id) || is_stored(node.operands[0]));
    has_own_kernel ? void(is_emitted_[id] = true) : emit_with({id});
    return !has_own_kernel;
  }
  prepare_(collect_if<int>(
      node.operands, [&](int operand) { return !takes(operand); }, std::identity()));
  // A waiting node keeps its operands' buffers alive, so there is a limit to them.
  std::vector<int>& waiting = all_kinds_[kinds_[id]].waiting;
  if (!is_emitted_[id]) waiting.push_back(id);
  if (std::ssize(waiting) == limits_.steps) emit_with(std::vector(waiting));
  return true;
}

void Fusion::settle(std::span<const int> ids) {
  for (size_t first = 0; first < ids.size(); ++first) {
    const int kind = kinds_[ids[first]];
    if (kind < 0 || is_stored(ids[first])) continue;
    auto roots = collect_if<int>(
        ids.subspan(first), [&](int id) { return kinds_[id] == kind && !is_stored(id); }, std::identity());
    // To store a few vectors costs less than to start another map.
    constexpr int64_t kFewValues = 64;
    const Kind& own = all_kinds_[kind];
    if (count_of(*own.loops, kFewValues) <= kFewValues)
      roots.insert(roots.begin(), own.waiting.begin(), own.waiting.end());
    emit_with(roots);
  }
}

void Fusion::include(int id, Members& members) const {
  if (is_stored(id) || !members.all.insert(id).second) return;
  for (const int operand : nodes_[id].operands) {
    if (are_fused(operand, id)) include(operand, members);
  }
  members.in_order.push_back(id);
}

bool Fusion::is_ready(int id, int kind, int& patience) const {
  if (--patience < 0) return false;
  return std::ranges::all_of(nodes_[id].operands, [&](int operand) {
    const int base = under_views(nodes_, operand);
    if (is_stored(base) || (base == operand && is_emitted_[operand])) return true;
    if (!takes(base) || nodes_[base].op != Op::function) return false;
    // Any other needs a map before this one. Only a smaller one is sure not to lead back here.
    const bool joins = kinds_[id] == kind && are_fused(operand, id);
    return (joins || size_of(nodes_[base].shape) < size_of(*all_kinds_[kind].loops)) && is_ready(base, kind, patience);
  });
}

void Fusion::take_in_ready(Members& members) const {
  constexpr size_t kMostSeen = 128;
  constexpr int kPatience = 256;
  const int kind = kinds_[members.in_order.back()];
  std::vector<int> seen = members.in_order;
  for (const int id : members.in_order) {
    for (const int operand : nodes_[id].operands) {
      if (nodes_[operand].shape == *all_kinds_[kind].loops && !has(seen, operand)) seen.push_back(operand);
    }
  }
  for (size_t next = 0; next < seen.size() && seen.size() < kMostSeen; ++next) {
    if (is_reduction(nodes_[seen[next]]) && members.all.contains(seen[next])) continue;
    for (const int reader : readers_[seen[next]]) {
      int patience = kPatience;
      if (kinds_[reader] != kind || is_stored(reader) || has(seen, reader) || !is_ready(reader, kind, patience))
        continue;
      seen.push_back(reader);
      if (must_store_[reader] && !is_emitted_[reader]) include(reader, members);
    }
  }
}

bool Fusion::is_cheap_to_repeat(int id, const std::vector<int>& results) const {
  const Shape& shape = nodes_[id].shape;
  const size_t most_steps = is_for_cpu_ ? worth_of_storing(shape) : 1;
  std::vector<int> recipe{id};
  std::set<int> inputs;
  std::set<int> tensors;  // that it reads in full
  for (size_t next = 0; next < recipe.size(); ++next) {
    if (recipe.size() > most_steps || !is_cheap(nodes_[recipe[next]])) return false;
    for (const int operand : nodes_[recipe[next]].operands) {
      if (are_fused(operand, id) && !is_stored(operand) && !has(results, operand)) {
        if (!has(recipe, operand)) recipe.push_back(operand);
        continue;
      }
      inputs.insert(operand);
      if (nodes_[operand].shape == shape) tensors.insert(under_views(nodes_, operand));
    }
  }
  // Two are read for one only to spare a tensor that would leave the first-level cache.
  return tensors.size() <= (most_steps > 2 ? 2 : 1) && 3 * std::ssize(inputs) < limits_.operands;
}

std::optional<Fused> Fusion::fused_from(const Members& members) const {
  Fused fused{all_kinds_[kinds_[members.in_order.back()]].stage};
  for (const int id : members.in_order) {
    const auto is_later = [&](int reader) { return !is_emitted_[reader] && !members.all.contains(reader); };
    const bool is_kept = !is_emitted_[id] && std::ranges::any_of(readers_[id], is_later);
    if (must_store_[id] || (is_kept && !is_cheap_to_repeat(id, fused.results))) fused.results.push_back(id);
  }
  std::set<int> wanted(fused.results.begin(), fused.results.end());
  for (auto id = members.in_order.rbegin(); id != members.in_order.rend(); ++id) {
    if (wanted.contains(*id)) wanted.insert(nodes_[*id].operands.begin(), nodes_[*id].operands.end());
  }
  const auto computed = collect_if<int>(
      members.in_order, [&](int id) { return wanted.contains(id); }, std::identity());
  fused.inputs = collect_if<int>(
      wanted, [&](int id) { return !members.all.contains(id); }, std::identity());

  const int64_t operands = std::ssize(fused.results) + std::ssize(fused.inputs);
  if (operands > limits_.operands || std::ssize(computed) > limits_.steps) return std::nullopt;
  fused.steps = steps_of(nodes_, computed, fused);
  const auto has_room = [&](const program::Step& step) { return step.result < operands + limits_.temporaries; };
  return std::ranges::all_of(fused.steps, has_room) ? std::optional(fused) : std::nullopt;
}

void Fusion::emit_with(const std::vector<int>& roots, bool takes_in_more) {
  Members members;
  for (const int id : roots) include(id, members);
  if (members.in_order.empty()) return;
  std::optional<Fused> fused;
  if (takes_in_more && is_for_cpu_) {
    Members more = members;
    take_in_ready(more);
    if ((fused = fused_from(more))) members = std::move(more);
  }
  if (!fused) fused = fused_from(members);
  const auto fresh = collect_if<int>(
      members.in_order, [&](int id) { return !is_emitted_[id]; }, std::identity());
  if (!fused) {
    const auto middle = fresh.begin() + std::ssize(fresh) / 2;
    emit_with({fresh.begin(), middle}, false);
    return emit_with({middle, fresh.end()}, false);
  }
  // They are of other kinds, and need nothing of this map.
  prepare_(fused->inputs);
  for (const int id : fresh) is_emitted_[id] = true;
  std::erase_if(all_kinds_[kinds_[members.in_order.back()]].waiting, [&](int id) { return is_emitted_[id]; });
  if (!fused->results.empty()) emit_(*fused);
}

}  // namespace manyfit::graph
