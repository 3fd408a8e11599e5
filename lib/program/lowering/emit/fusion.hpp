// Functions and reductions over one shape run as one `map`, so that what only they read is never stored.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "lib/program/lowering/emit/emitted.hpp"
#include "lib/program/lowering/emit/steps.hpp"

namespace manyfit::graph {

/// The shape that a map with this node in it runs over.
inline const Shape& loops_of(const Nodes& nodes, int id) {
  return nodes[is_reduction(nodes[id]) ? nodes[id].operands[0] : id].shape;
}

/// A function waits until something else needs it, and is then emitted with the waiting ones that it is made of. Three
/// rules keep values out of memory:
///
/// - The map takes in whatever must be stored later, can be computed already, and reads one of its values.
/// - A reduction joins the map that computes its terms.
/// - A value that later maps read is not stored if they can cheaply compute it again from what is.
class Fusion {
 public:
  /// `prepare` sees to it that nodes which are not fused can be read, and `emit` adds a map.
  Fusion(const Emitted& graph, std::function<void(const std::vector<int>&)> prepare,
         std::function<void(const Fused&)> emit);

  /// Whether a map may compute this node.
  bool takes(int id) const { return kinds_[id] >= 0; }
  bool has_emitted(int id) const { return is_emitted_[id]; }
  /// For such a node, in their order. False for a reduction that a kernel of its own does as well.
  bool add(int id);
  /// Sees to it that these nodes are stored, and those of one shape by one map.
  void settle(std::span<const int> ids);

 private:
  /// Nodes that could share a map have the same stage and loops.
  struct Kind {
    Stage stage;
    const Shape* loops;
    std::vector<int> waiting{};
  };
  /// Of one map, each after its operands.
  struct Members {
    std::vector<int> in_order{};
    std::set<int> all{};
  };

  bool can_reduce_in_map(int id) const;
  bool is_stored(int id) const { return graph_.views[id].buffer >= 0; }
  bool are_fused(int operand, int reader) const;

  /// Adds a node, after those of its operands that have to be computed with it.
  void include(int id, Members& members) const;
  /// `patience` is how many more nodes it may look at.
  bool is_ready(int id, int kind, int& patience) const;
  void take_in_ready(Members& members) const;
  bool is_cheap_to_repeat(int id, const std::vector<int>& results) const;
  std::optional<Fused> fused_from(const Members& members) const;
  void emit_with(const std::vector<int>& roots, bool takes_in_more = true);

  const Emitted& graph_;
  const Nodes& nodes_;
  bool is_for_cpu_;
  program::MapLimits limits_;
  std::function<void(const std::vector<int>&)> prepare_;
  std::function<void(const Fused&)> emit_;
  std::vector<Kind> all_kinds_;

  // By node.
  std::vector<int> kinds_;                 ///< or -1
  std::vector<std::vector<int>> readers_;  ///< that a map may compute
  std::vector<bool> must_store_;
  std::vector<bool> is_emitted_;  ///< once at least, though perhaps not stored
};

}  // namespace manyfit::graph
