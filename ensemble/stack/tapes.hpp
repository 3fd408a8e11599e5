#pragma once

#include <set>

#include "ensemble/stack/compiled_graph.hpp"
#include "ensemble/stack/members.hpp"

namespace manyfit {

/// The tapes of the open step's last few forward passes. A backward pass finds one by all that decides its numbers,
/// so none can be stale: by the graph, the values of the inputs and of the states, and the version of the members.
class Tapes {
 public:
  explicit Tapes(Members& members) : members_(members) {}

  /// Runs the pass forward. It keeps a tape only if such a pass has gone back before: many never do, such as those that
  /// act in an environment or sample with dropout.
  void forward(Engine& engine, const GraphPointer& graph, OpenPass pass, std::span<float> outputs);
  /// For a backward pass. Null if there is none.
  const Tape* find(const GraphPointer& graph, Inputs inputs);
  void clear() { entries_.clear(); }

  /// Runs `work`, which may change gradients and states, but no parameter and no member's step.
  void outlast(const auto& work) {
    drop_stale();
    work();
    version_ = members_.version();
  }

 private:
  struct Entry {
    GraphPointer graph;
    size_t rows;
    std::vector<float> x;
    std::vector<float> states;
    std::shared_ptr<Tape> tape;
  };

  void drop_stale();
  std::span<const float> values_of(const GraphPointer& graph, Inputs inputs) const;
  std::vector<float> states() const;

  Members& members_;
  uint64_t version_ = 0;
  std::vector<Entry> entries_;                                   ///< the latest last
  std::set<std::pair<const CompiledGraph*, size_t>> gone_back_;  ///< with the rows
};

}  // namespace manyfit
