#include "lib/program/lowering/placement.hpp"

#include <algorithm>

#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/effects.hpp"
#include "lib/program/lowering/products.hpp"

namespace manyfit::graph {
namespace {

/// Dense, with the axes in the order of `hints`. An axis without one goes just inside the axis before it.
Strides dense_like(const Shape& shape, Strides hints) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kRows || hints[axis] == 0)
      hints[axis] = shape[axis] == kRows || axis == 0 ? INT64_MAX : hints[axis - 1];
  }
  Integers order = axes_in(shape, {});
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return hints[axis]; });
  Shape sorted;
  for (const int64_t axis : order) sorted.push_back(shape[axis]);
  const Strides dense = dense_strides(sorted);
  Strides strides{};
  for (size_t i = 0; const int64_t axis : order) strides[axis] = dense[i++];
  return strides;
}

/// Where a node's operand must lie, for the node to lie at `view` without a copy.
std::optional<View> view_of_operand(const Node& node, View view, const Shape& operand) {
  if (node.op == Op::overlap_add) return windows_of(view, node.integers, operand);
  const Strides own = view.strides;
  if (node.op == Op::transpose) {
    for (size_t axis = 0; const int64_t source : node.integers) view.strides[source] = own[axis++];
    return view;
  }
  const std::optional<Strides> strides = node.op == Op::reshape ? reshaped(own, node.shape, operand) : std::nullopt;
  if (!strides) return std::nullopt;
  return View{view.buffer, view.start, *strides};
}

/// A pass forward lets tensors follow their operands, and a pass backward lets their readers overrule that.
class Placement {
 public:
  Placement(Operands effects, const std::vector<Stage>& stages, const InstructionList& list)
      : nodes_(nodes_of(effects)),
        uses_(count_uses(effects)),
        stages_(stages),
        list_(list),
        places_(nodes_.size()),
        is_wished_(nodes_.size()) {
    const std::vector<int> needed = needed_by(effects);
    for (const int id : needed) places_[id].view.strides = strides_of(nodes_[id]);
    for (auto id = needed.rbegin(); id != needed.rend(); ++id) pass_on(*id);
  }

  std::vector<Place> take() { return std::move(places_); }

 private:
  const Strides& strides(int id) const { return places_[id].view.strides; }

  Strides strides_of(const Node& node) const {
    const Strides usual = list_.usual_strides(node.shape);
    if (!list_.runs_in_lanes(node.shape)) return usual;
    if (is_view(node)) {
      const int operand = node.operands[0];
      return view_through(node, places_[operand].view, nodes_[operand].shape).value_or(View{.strides = usual}).strides;
    }
    if (has_shared_factor(nodes_, node) && node.op == Op::dot) return dense_like(node.shape, channels_last(node));
    if (node.op == Op::overlap_add) {
      Strides hints = strides(node.operands[0]);
      std::shift_left(hints.begin() + node.integers[0] + 1, hints.end(), 1);
      return dense_like(node.shape, hints);
    }
    const bool follows =
        node.op == Op::function || node.op == Op::concatenate || node.op == Op::sum || node.op == Op::max;
    if (!follows) return usual;
    const auto axes_that_move = [&](int id) {
      const bool is_alike = nodes_[id].shape.size() == node.shape.size() && row_axes(nodes_[id].shape) == 1;
      return is_alike ? kMaxRank - std::ranges::count(strides(id), 0) : -1;
    };
    const int leader = *std::ranges::max_element(node.operands, {}, axes_that_move);
    return axes_that_move(leader) < 0 ? usual : dense_like(node.shape, strides(leader));
  }

  /// The axes of the weights go innermost. The next convolution then reads a window as a few long stretches.
  Strides channels_last(const Node& product) const {
    const size_t side = row_axes(nodes_[product.operands[0]].shape) == 0 ? 0 : 1;
    const Shape& weights = nodes_[product.operands[side]].shape;
    Strides hints = strides(product.operands[1 - side]);
    for (int64_t axis = 0; axis < std::ssize(weights); ++axis)
      hints[axis] = weights[axis] == 1 ? hints[axis] * 2 * kMaxRank : kMaxRank - axis;
    return hints;
  }

  /// The last reader's wish counts, unless it only asks for an order.
  void wish(int id, const Place& place) {
    if (is_wished_[id] && (places_[id].is_shared() || !place.is_shared())) return;
    places_[id] = place;
    is_wished_[id] = true;
  }

  void pass_on(int id) {
    const Node& node = nodes_[id];
    if (node.is(effects::kGive))
      return wish(node.operands[0], {{InstructionList::kGradientBuffer, node.integers[0], dense_strides(node.shape)}});
    if (node.op == Op::concatenate) return host_parts(id);
    if (node.op == Op::overlap_add) return spread_product(id);
    if (node.operands.empty()) return;
    const int operand = node.operands[0];
    const Shape& shape = nodes_[operand].shape;
    if (is_wished_[id] && adds_in_place(node)) return wish(node.operands[2], places_[id]);
    if (is_wished_[id] && node.op == Op::function && row_axes(node.shape) == 0) {
      // What leads to a gradient element by element lies in the same order.
      for (const int each : node.operands) {
        if (nodes_[each].shape == node.shape) wish(each, {{.strides = dense_like(node.shape, strides(id))}});
      }
    } else if (const auto view = view_of_operand(node, places_[id].view, shape)) {
      const bool would_copy = list_.runs_in_lanes(shape) && !view_through(node, places_[operand].view, shape);
      if (is_wished_[id] || would_copy) wish(operand, {*view, places_[id].host, places_[id].sum});
    }
  }

  const Place& as_host(int id) {
    if (!places_[id].is_shared()) places_[id].host = id;
    return places_[id];
  }

  void host_parts(int id) {
    const Node& node = nodes_[id];
    Place part = as_host(id);
    const int64_t stride = part.view.strides[node.integers[0]];
    for (const int operand : node.operands) {
      const int64_t size = nodes_[operand].shape[node.integers[0]];
      part.view.strides[node.integers[0]] = size == 1 ? 0 : stride;
      if (stages_[operand] == stages_[id]) wish(operand, part);
      part.view.start += size * stride;
    }
  }

  /// As in a convolution's backward pass, whose windows would be many times the size of their sum.
  void spread_product(int root) {
    if (places_[root].sum >= 0 || !list_.runs_in_lanes(nodes_[root].shape)) return;
    std::vector<std::pair<int, View>> way{{root, as_host(root).view}};
    while (!has_shared_factor(nodes_, nodes_[way.back().first])) {
      const Node& node = nodes_[way.back().first];
      if (node.operands.size() != 1 || uses_[node.operands[0]] > 1) return;
      const std::optional<View> view = view_of_operand(node, way.back().second, nodes_[node.operands[0]].shape);
      if (!view) return;
      way.emplace_back(node.operands[0], *view);
    }
    for (const auto& [id, view] : way) {
      places_[id] = {view, places_[root].host, root};
      is_wished_[id] = true;
    }
  }

  const Nodes& nodes_;
  std::vector<int> uses_;
  const std::vector<Stage>& stages_;
  const InstructionList& list_;
  std::vector<Place> places_;
  std::vector<bool> is_wished_;
};

}  // namespace

std::vector<Place> places_of(Operands effects, const std::vector<Stage>& stages, const InstructionList& list) {
  return Placement(effects, stages, list).take();
}

}  // namespace manyfit::graph
