#include "lib/graph/evaluate.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph {

std::vector<Values> evaluate(Operands results, const Leaves& leaves) {
  const auto nodes = std::make_shared<Nodes>(true);
  nodes->keeps = [](const Node& /*call*/) { return false; };
  const Tensors expanded =
      rewrite(results, [&](const Tensor& old, Operands operands) { return remake(*nodes, old, operands); });

  std::vector<Values> values(nodes->size());
  for (const int id : needed_by(expanded)) {
    const Node& node = (*nodes)[id];
    const auto operands = collect<const Values*>(node.operands, [&](int operand) { return &values[operand]; });
    values[id] = compute({node, operands, leaves});
  }
  return collect<Values>(expanded, [&](const Tensor& result) { return values[id_of(result)]; });
}

Values compute(const Arguments& arguments) {
  Values result{arguments.node.shape};
  std::ranges::replace(result.shape, kRows,
                       static_cast<int64_t>(arguments.leaves.facts[static_cast<size_t>(Fact::rows)]));
  result.numbers.resize(count_of(result.shape));
  primitive_of(arguments.node.op).compute(arguments, result);
  return result;
}

}  // namespace manyfit::graph
