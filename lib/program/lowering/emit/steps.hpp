// The nodes of one map, as its steps.
#pragma once

#include "lib/program/lowering/stages.hpp"
#include "lib/program/program.hpp"

namespace manyfit::graph {

/// Its slots are its results, then its inputs, then its temporaries.
struct Fused {
  Stage stage;
  std::vector<int> results{};
  std::vector<int> inputs{};
  std::vector<program::Step> steps{};
};

inline bool is_reduction(const Node& node) { return node.op == Op::sum || node.op == Op::max; }
inline Function combining(const Node& reduction) { return reduction.op == Op::sum ? Function::add : Function::maximum; }

/// For `members`, each of which comes after its operands. A reduction's step combines a term with its result so far.
std::vector<program::Step> steps_of(const Nodes& nodes, const std::vector<int>& members, const Fused& fused);

}  // namespace manyfit::graph
