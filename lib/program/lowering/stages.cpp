#include "lib/program/lowering/stages.hpp"

#include <algorithm>

#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/products.hpp"

namespace manyfit::graph {
namespace {

bool reaches_across_rows(const Nodes& nodes, const Node& node) {
  const auto shape = [&](size_t operand) -> const Shape& { return nodes[node.operands[operand]].shape; };
  return row_axes(node.shape) > 1 || (node.op == Op::dot && row_axes(broadcast_shapes(shape(0), shape(1))) > 1) ||
         (node.op == Op::gather && shape(0)[node.integers[0]] == kRows) ||
         (node.op == Op::scatter && node.shape[node.integers[0]] == kRows);
}

}  // namespace

std::optional<std::vector<Stage>> stages_of(Operands results) {
  const Nodes& nodes = nodes_of(results);
  std::vector<Stage> stages(nodes.size());
  for (const int id : needed_by(results)) {
    const Node& node = nodes[id];
    const auto reads = [&](Stage stage) {
      return std::ranges::any_of(node.operands, [&](int operand) { return stages[operand] == stage; });
    };
    if (adds_in_place(node) && reads(Stage::chunk) && stages[node.operands[2]] == Stage::total) {
      // It goes on with another's total, so only its factors count.
      const auto is_known = [&](size_t factor) { return stages[node.operands[factor]] <= Stage::chunk; };
      if (reaches_across_rows(nodes, node) || !is_known(0) || !is_known(1)) return std::nullopt;
      stages[id] = Stage::total;
      continue;
    }
    const bool needs_total = reads(Stage::total) || reads(Stage::after);
    const bool has_rows = row_axes(node.shape) > 0;
    if (reaches_across_rows(nodes, node) || (needs_total && (has_rows || reads(Stage::chunk)))) return std::nullopt;
    stages[id] = has_rows              ? Stage::chunk
                 : reads(Stage::chunk) ? Stage::total
                 : needs_total         ? Stage::after
                                       : Stage::before;
  }
  return stages;
}

}  // namespace manyfit::graph
