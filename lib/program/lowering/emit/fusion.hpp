// Element-wise nodes of one shape run as one `map`, so that what only they read never leaves the first-level cache.
#pragma once

#include <functional>
#include <map>

#include "lib/program/lowering/stages.hpp"
#include "lib/program/program.hpp"

namespace manyfit::graph {

/// The same results, with a copy of each cheap value for each function that reads it. Such a value is arithmetic on
/// broadcasts, and on at most one tensor that is stored anyway, so computing it again beats storing and loading it.
Tensors with_cheap_values_repeated(Operands results);

/// A run of fused nodes. Its slots are its results, then its inputs, then its temporaries.
struct Fused {
  Stage stage;
  std::vector<int> results{};
  std::vector<int> inputs{};
  std::vector<program::Step> steps{};
};

/// The shape that a map with this node in it runs over.
inline const Shape& loops_of(const Nodes& nodes, int id) {
  return nodes[nodes[id].op == Op::sum ? nodes[id].operands[0] : id].shape;
}

/// Nodes come in their order, and wait with those of their shape and stage. When something else needs one, it is
/// emitted with the waiting nodes that it is made of. The others wait on, for a map in which they need not be stored.
class Fusion {
 public:
  Fusion(const Nodes& nodes, std::vector<int> uses, std::function<void(const Fused&)> emit)
      : nodes_(nodes), unread_(std::move(uses)), queue_of_(unread_.size()), emit_(std::move(emit)) {}

  /// A function, or a sum of one that waits. The map adds that sum's terms to its result, which is also an operand.
  void add(int id, Stage stage);
  bool waits(int id) const { return queue_of_[id] != nullptr; }
  /// Sees to it that these nodes have been emitted, and those of one shape together.
  void settle(std::span<const int> ids);
  void settle_all();

 private:
  using Queues = std::map<std::pair<Stage, Shape>, std::vector<int>>;
  using Queue = Queues::value_type;

  /// Takes a node out of its queue, and appends it to `order` after what it needs from there.
  void take(int id, Queue& queue, std::vector<int>& order);
  void settle_queue(Queue& queue);
  /// In as few maps as can hold their operands.
  void emit_in_order(const std::vector<int>& order, Stage stage);

  const Nodes& nodes_;
  std::vector<int> unread_;  ///< for each node, the reads by others than its map
  Queues queues_;
  std::vector<Queue*> queue_of_;  ///< null unless the node waits
  std::function<void(const Fused&)> emit_;
};

}  // namespace manyfit::graph
