// Element-wise nodes of one shape run as one `map`, so that what only they read never leaves the first-level cache.
#pragma once

#include <functional>
#include <map>

#include "lib/program/lowering/stages.hpp"
#include "lib/program/program.hpp"

namespace manyfit::graph {

/// A run of fused nodes. Its slots are its results, then its inputs, then its temporaries.
struct Fused {
  Stage stage;
  std::vector<int> results;
  std::vector<int> inputs;
  std::vector<program::Step> steps{};
};

/// Nodes come in their order. Each joins the open group of its shape and stage, which closes when it is full or when
/// something else needs one of its values.
class Fusion {
 public:
  Fusion(const Nodes& nodes, std::vector<int> uses, std::function<void(const Fused&)> emit)
      : nodes_(nodes), unread_(std::move(uses)), group_of_(unread_.size()), emit_(std::move(emit)) {}

  void add(int id, Stage stage);
  /// Sees to it that the node has been emitted.
  void settle(int id);
  void settle_all();

 private:
  struct Group {
    std::vector<int> members;
    std::vector<int> inputs;
    int awaited = 0;  ///< members that a node outside, or one to come, will read
  };
  using Groups = std::map<std::pair<Stage, Shape>, Group>;

  void close(Groups::iterator entry);

  const Nodes& nodes_;
  std::vector<int> unread_;  ///< for each node, the reads by others than its group
  Groups open_;
  std::vector<std::optional<Groups::iterator>> group_of_;
  std::function<void(const Fused&)> emit_;
};

}  // namespace manyfit::graph
