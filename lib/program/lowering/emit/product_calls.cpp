#include "lib/program/lowering/emit/product_calls.hpp"

#include <algorithm>
#include <utility>

#include "lib/program/lowering/products.hpp"

namespace manyfit::graph {

View ProductCalls::add(int id) {
  const Node& node = graph_.nodes[id];
  const Shape loops = broadcast_shapes(graph_.shape(node, 0), graph_.shape(node, 1));
  View a = aligned(graph_.view(node, 0), graph_.shape(node, 0).size(), loops.size());
  View b = aligned(graph_.view(node, 1), graph_.shape(node, 1).size(), loops.size());
  if (graph_.list.runs_in_lanes(loops)) {
    const auto rows = std::ranges::find(loops, kRows) - loops.begin();
    if (b.strides[rows] == 0) std::swap(a, b);
    // Only a factor that is the same in all rows, of a product that keeps them, can stay out of the lanes.
    for (View* factor : {&a, &b}) {
      const bool stays =
          factor == &a && a.strides[rows] == 0 && node.shape[rows] == kRows && !graph_.list.is_in_lanes(a);
      if (!stays && !graph_.list.is_in_lanes(*factor))
        *factor = graph_.list.copied(Stage::chunk, loops, *factor, true, false);
    }
  }
  const bool in_place = adds_in_place(node);
  std::vector views{in_place ? graph_.view(node, 2) : graph_.allocate(id, loops), a, b};
  if (graph_.list.layout() != Layout::plain) transpose_weights(node, loops, views);
  if (node.operands.size() == 3 && !in_place) views.push_back(addend_of(node));
  graph_.list.add(graph_.stages[id],
                  {.kernel = program::Kernel::product, .adds = in_place || graph_.places[id].sum >= 0}, loops, views);
  return views[0];
}

/// A flat product wants its weights to lie as its result does. In lanes, large ones should lie along the sum, to be
/// read in the order of memory. Weights that serve many products or lines are transposed so, once, and constants for
/// good.
void ProductCalls::transpose_weights(const Node& product, const Shape& loops, std::vector<View>& views) {
  constexpr int kFewUses = 4;
  constexpr int64_t kLargeWeights = 1 << 15;
  constexpr int64_t kFewLines = 8;
  const bool in_lanes = graph_.list.runs_in_lanes(loops);
  if (in_lanes && product.integers.size() != 1) return;
  const int64_t axis =
      in_lanes ? product.integers[0] : std::ranges::find(views[0].strides, 1) - views[0].strides.begin();
  if (axis == kMaxRank || loops[axis] < program::kLine / 2) return;
  for (const size_t side : {0, 1}) {
    View& weights = views[1 + side];
    const int id = product.operands[weights == graph_.view(product, 0) ? 0 : 1];
    const int64_t count = count_of(graph_.nodes[id].shape);
    const bool gains = in_lanes ? count >= kLargeWeights : views[2 - side].strides[axis] == 0;
    if (!gains || weights.strides[axis] == 0 || row_axes(graph_.nodes[id].shape) > 0) continue;
    // Two copies of a larger constant would not stay in the second-level cache.
    if (weights.buffer == InstructionList::kConstantsBuffer && !in_lanes && count <= 3 * kLargeWeights)
      weights = graph_.list.constant_along(axis, graph_.nodes[id].shape, weights);
    const bool serves_many = graph_.uses[id] > kFewUses || graph_.list.layout() == Layout::single_rows ||
                             (!in_lanes && count_of(loops) > kFewLines * count && count < kLargeWeights);
    if (weights.buffer != InstructionList::kWeightsBuffer || weights.strides[axis] == 1 || !serves_many) continue;
    const auto [known, is_new] = transposed_.try_emplace({id, axis});
    if (is_new) {
      Strides hints = weights.strides;
      hints[axis] = -1;
      known->second = {graph_.list.allocate(graph_.nodes[id].shape).buffer, 0,
                       dense_like(graph_.nodes[id].shape, hints)};
      graph_.list.copy(graph_.stages[id], graph_.nodes[id].shape, weights, known->second);
    }
    weights = known->second;
  }
}

/// In lanes, unless it is the same in all rows.
View ProductCalls::addend_of(const Node& product) {
  const View& own = graph_.view(product, 2);
  const bool varies = own.strides[std::ranges::find(product.shape, kRows) - product.shape.begin()] != 0;
  return varies && !graph_.list.is_in_lanes(own) ? graph_.list.copied(Stage::chunk, product.shape, own, true, false)
                                                 : own;
}

}  // namespace manyfit::graph
