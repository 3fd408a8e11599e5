#include <algorithm>
#include <numeric>

#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/axes/links.hpp"
#include "lib/program/lowering/axes/passes.hpp"

namespace manyfit::graph {
namespace {

/// The axes of all nodes, in families that must have one size. Those that cannot be the rows are all of one family.
class Families {
 public:
  explicit Families(size_t nodes) : parents_(nodes * kMaxRank + 1) { std::iota(parents_.begin(), parents_.end(), 0); }

  static constexpr size_t kFixed = 0;

  size_t of(int id, int64_t axis) { return root(1 + id * size_t{kMaxRank} + axis); }
  void join(size_t a, size_t b) { parents_[std::max(a, b)] = std::min(a, b); }

 private:
  size_t root(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  std::vector<size_t> parents_;
};

void join_axes(const Nodes& nodes, int id, Families& families) {
  const Node& node = nodes[id];
  for (int64_t axis = 0; axis < std::ssize(node.shape); ++axis) {
    if (!is_divisible(nodes, node, axis) && (node.op != Op::random || axis > 0))
      families.join(families.of(id, axis), Families::kFixed);
  }
  const bool reduces = node.op == Op::sum || node.op == Op::max || node.op == Op::dot;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const int operand = node.operands[i];
    const Integers links = links_of(nodes, node, i);
    for (int64_t axis = 0; axis < std::ssize(links); ++axis) {
      const size_t own = families.of(operand, axis);
      if (links[axis] != kUnlinked) {
        families.join(own, families.of(id, links[axis]));
      } else if (!reduces) {
        families.join(own, Families::kFixed);
      } else if (nodes[operand].shape[axis] == nodes[node.operands[0]].shape[axis]) {
        families.join(own, families.of(node.operands[0], axis));
      }
    }
  }
}

}  // namespace

std::optional<DrawnRows> with_drawn_rows(Operands results) {
  constexpr int64_t kFewRows = 24;
  if (results.empty()) return std::nullopt;
  const Nodes& nodes = nodes_of(results);
  const std::vector<int> needed = needed_by(results);
  if (std::ranges::any_of(needed, [&](int id) { return row_axes(nodes[id].shape) > 0; })) return std::nullopt;
  Families families(nodes.size());
  for (const int id : needed) join_axes(nodes, id, families);

  const auto drawn_rows = [&](int id) {
    const bool is_free =
        nodes[id].op == Op::random && !nodes[id].shape.empty() && families.of(id, 0) != Families::kFixed;
    return is_free ? nodes[id].shape[0] : 0;
  };
  const int longest = std::ranges::max(needed, {}, drawn_rows);
  if (drawn_rows(longest) <= kFewRows) return std::nullopt;

  bool pairs_rows = false;
  const auto to = std::make_shared<Nodes>();
  Tensors made = rewrite(results, [&](const Tensor& old, Operands operands) {
    Shape shape = old.shape();
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (families.of(id_of(old), axis) == families.of(longest, 0)) shape[axis] = kRows;
    }
    pairs_rows |= row_axes(shape) > 1;
    return resized(*to, node_of(old), operands, shape);
  });
  if (pairs_rows) return std::nullopt;
  return DrawnRows{std::move(made), drawn_rows(longest)};
}

}  // namespace manyfit::graph
