#include "lib/graph/primitives/primitive.hpp"

#include "lib/core/fail.hpp"

namespace manyfit::graph {
namespace primitives {

void need(bool holds, std::string_view clause) {
  if (!holds) refuse("{}", clause);
}

size_t axis_at(const Node& node, size_t index, const Shape& shape) {
  need(index < node.integers.size() && node.integers[index] >= 0, "it lacks an axis");
  return axis_in(shape, node.integers[index]);
}

/// By Op.
constexpr std::array kAll{&kVariable,  &kConstant,     &kFact,      &kArange,       &kRandom,      &kFunction,
                          &kCast,      &kStopGradient, &kCotangent, &kWithGradient, &kReshape,     &kBroadcast,
                          &kTranspose, &kSlice,        &kWindows,   &kOverlapAdd,   &kConcatenate, &kGather,
                          &kScatter,   &kSum,          &kMax,       &kDot};
static_assert(kAll.size() == static_cast<size_t>(Op::composite));

}  // namespace primitives

const Primitive& primitive_of(Op op) { return *primitives::kAll[static_cast<size_t>(op)]; }

size_t operand_count(const Node& node) {
  size_t count = primitive_of(node.op).operands;
  if (node.op == Op::function) with_function(node.function, [&](auto formula) { count = formula.kOperands; });
  return count;
}

functions::Domain domain_of(Function function) {
  functions::Domain domain{};
  with_function(function, [&](auto formula) { domain = formula.kDomain; });
  return domain;
}

}  // namespace manyfit::graph
