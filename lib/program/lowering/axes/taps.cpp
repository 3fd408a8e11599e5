#include <algorithm>
#include <map>
#include <set>

#include <manyfit/detail/graph.hpp>

#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/axes/links.hpp"
#include "lib/program/lowering/axes/passes.hpp"
#include "lib/program/lowering/view.hpp"

namespace manyfit::graph {
namespace {

/// Every `taps`-th element along an axis, from the one at `index`.
struct Tap {
  int64_t axis, taps, index;

  auto operator<=>(const Tap&) const = default;
};

/// Whether a node takes one tap of short windows that lie side by side, or adds up all their taps.
bool pools(const Nodes& nodes, const Node& node) {
  constexpr int64_t kFewTaps = 4;
  if (node.op != Op::slice && node.op != Op::sum) return false;
  const Node& windows = nodes[node.operands[0]];
  if (windows.op != Op::windows) return false;
  const int64_t taps_axis = windows.integers[0] + 1;
  const int64_t taps = windows.shape[taps_axis];
  return taps > 1 && taps <= kFewTaps && windows.integers[1] == taps && windows.integers[2] == 1 &&
         without_axes(node.shape, {taps_axis}) == without_axes(windows.shape, {taps_axis}) &&
         node.shape[taps_axis] == 1;
}

bool computes_cheaply(const Node& node) {
  return node.op == Op::function || node.op == Op::cast || node.op == Op::stop_gradient || node.op == Op::sum;
}

Tensor view_of_tap(const Tensor& x, Tap tap) {
  const auto axis = static_cast<int>(tap.axis);
  return slice(detail::windows(x, axis, tap.taps, tap.taps, 1), axis + 1, tap.index, tap.index + 1);
}

class TapSplitter {
 public:
  explicit TapSplitter(const Computation& computation)
      : from_(computation), nodes_(*computation.nodes), is_stored_(nodes_.size()) {
    const std::vector<int> needed = needed_by(computation.results());
    for (auto id = needed.rbegin(); id != needed.rend(); ++id) look_back(*id);
    for (const int id : needed) {
      if (computes_cheaply(nodes_[id])) look_ahead(id);
    }
  }

  Computation split() {
    if (tilings_.empty()) return from_;
    return rewrite(from_, to_, [&](const Tensor& old, Operands operands) {
      const Tensor made = remade(old, operands);
      if (is_stored_[id_of(old)]) stored_.insert(id_of(made));
      return made;
    });
  }

 private:
  /// For some axes of a node: into how many taps a pooling cuts them.
  using Tiling = std::map<int64_t, int64_t>;

  /// Passes a pooling's cuts on to what it is computed from. What a kernel reads must be whole anyway.
  void look_back(int id) {
    const Node& node = nodes_[id];
    if (pools(nodes_, node)) {
      const Node& windows = nodes_[node.operands[0]];
      tilings_[windows.operands[0]].emplace(windows.integers[0], windows.integers[1]);
    }
    const bool passes = computes_cheaply(node) || (is_view(node) && !is_stored_[id]);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!passes) is_stored_[node.operands[i]] = true;
      if (!passes || is_stored_[id] || !tilings_.contains(id)) continue;
      for (int64_t axis = 0; const int64_t link : links_of(nodes_, node, i)) {
        if (tilings_[id].contains(link)) tilings_[node.operands[i]].emplace(axis, tilings_[id][link]);
        ++axis;
      }
    }
  }

  /// And from there to the other functions of the same values, such as the squares that a variance adds up.
  void look_ahead(int id) {
    const Node& node = nodes_[id];
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!tilings_.contains(node.operands[i])) continue;
      const Integers links = links_of(nodes_, node, i);
      for (const auto& [axis, taps] : tilings_[node.operands[i]]) {
        if (links[axis] != kUnlinked) tilings_[id].emplace(links[axis], taps);
      }
    }
  }

  Tensor remade(const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    if (pools(nodes_, node)) {
      const Integers& sliding = nodes_[node.operands[0]].integers;
      const Tensor x = operand_of(operands[0]);
      return reshape(node.op == Op::sum ? sum_of_taps(x, sliding[0], sliding[1])
                                        : tap_of(x, {sliding[0], sliding[1], node.integers[1]}),
                     node.shape);
    }
    if (node.op != Op::sum || !tilings_.contains(node.operands[0])) return remake(*to_, old, operands);
    Tensor terms = operands[0];
    for (const auto& [axis, taps] : tilings_[node.operands[0]]) {
      if (node.shape[axis] == 1 && terms.shape()[axis] % taps == 0 && node.shape.size() < kMaxRank)
        terms = sum_of_taps(terms, axis, taps);
    }
    return reduce(Op::sum, terms, node.integers);
  }

  Tensor sum_of_taps(const Tensor& x, int64_t axis, int64_t taps) {
    Tensor total = tap_of(x, {axis, taps, 0});
    for (int64_t index = 1; index < taps; ++index) total = total + tap_of(x, {axis, taps, index});
    return total;
  }

  /// Whether the tap is better computed from taps than read from the whole.
  bool is_worth_entering(Tensor x, int64_t axis) const {
    if (stored_.contains(id_of(x)) || !is_divisible(*to_, node_of(x), axis)) return false;
    const auto leaves_room_for_taps = [&](int id) { return (*to_)[id].shape.size() < kMaxRank; };
    if (!std::ranges::all_of(node_of(x).operands, leaves_room_for_taps)) return false;
    while (is_view(node_of(x)) && node_of(x).op != Op::broadcast) x = operand_of(x);
    return node_of(x).op == Op::broadcast || (computes_cheaply(node_of(x)) && !stored_.contains(id_of(x)));
  }

  Tensor tap_of(const Tensor& x, Tap tap, int depth = 0) {
    constexpr int kDeepest = 64;
    if (const auto known = taps_.find({id_of(x), tap}); known != taps_.end()) return known->second;
    const Node& node = node_of(x);
    Shape shape = x.shape();
    shape[tap.axis] /= tap.taps;
    if (depth >= kDeepest || !is_worth_entering(x, tap.axis)) return reshape(view_of_tap(x, tap), shape);
    const auto operands = collect<Tensor>(indices(node.operands.size()), [&](size_t i) {
      const Integers links = links_of(*to_, node, i);
      const auto linked = std::ranges::find(links, tap.axis);
      return linked == links.end() ? operand_of(x, i)
                                   : tap_of(operand_of(x, i), {linked - links.begin(), tap.taps, tap.index}, depth + 1);
    });
    return taps_[{id_of(x), tap}] = resized(*to_, node, operands, shape);
  }

  const Computation& from_;
  const Nodes& nodes_;
  // By old node.
  std::vector<bool> is_stored_;
  std::map<int, Tiling> tilings_;

  std::shared_ptr<Nodes> to_ = std::make_shared<Nodes>(true);
  // By new node.
  std::set<int> stored_;
  std::map<std::pair<int, Tap>, Tensor> taps_;
};

}  // namespace

Computation split_into_taps(const Computation& computation) { return TapSplitter(computation).split(); }

}  // namespace manyfit::graph
