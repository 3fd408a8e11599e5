#include "lib/graph/gradient.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <manyfit/detail/graph.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph {
namespace {

/// For each node, whether a gradient by it could reach one of `xs`.
std::vector<bool> leading_to(Operands xs, const Nodes& nodes) {
  std::vector<bool> leads(nodes.size());
  for (const Tensor& x : xs) leads[id_of(x)] = true;
  for (int id = 0; id < std::ssize(leads); ++id) {
    const Node& node = nodes[id];
    if (!is_real(node.type) || node.op == Op::stop_gradient || node.op == Op::cotangent) continue;
    leads[id] = leads[id] || std::ranges::any_of(node.operands, [&](int operand) { return leads[operand]; });
  }
  return leads;
}

/// The gradients by slices of one tensor, by their {axis, start, stop}.
using Slices = std::map<Integers, Tensor>;

/// Takes out slices that lie side by side, and joins them, with zeros between. Were each padded to the whole, a loop
/// over a sequence would cost the square of its length.
Tensor take_joined(Slices& slices, const Tensor& whole) {
  const int64_t axis = slices.begin()->first[0];
  Tensors parts;
  int64_t end = 0;
  const auto fill_up_to = [&](int64_t start) {
    Shape gap = whole.shape();
    gap[axis] = start - end;
    if (start > end) parts.push_back(zeros(nodes_of(whole), gap, whole.type()));
  };
  for (auto next = slices.begin(); next != slices.end() && next->first[0] == axis;
       next = slices.lower_bound({axis, end})) {
    fill_up_to(next->first[1]);
    parts.push_back(next->second);
    end = next->first[2];
    slices.erase(next);
  }
  fill_up_to(whole.shape()[axis]);
  return concatenate(parts, static_cast<int>(axis));
}

/// While it lives, composites give way to their definitions.
class Expanding {
 public:
  explicit Expanding(Nodes& nodes)
      : nodes_(nodes), keeps_(std::exchange(nodes.keeps, [](const Node& /*call*/) { return false; })) {}
  Expanding(Expanding&&) = delete;
  ~Expanding() { nodes_.keeps = std::move(keeps_); }

 private:
  Nodes& nodes_;
  std::function<bool(const Node&)> keeps_;
};

/// `y` again, with only primitives on the way from `x`. Lowering merges what is then there twice.
Tensor in_primitives(const Tensor& y, const Tensor& x) {
  Nodes& nodes = nodes_of(y);
  const std::vector<bool> leads = leading_to({&x, 1}, nodes);
  const Expanding expanding(nodes);
  return rewrite({&y, 1}, [&](const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    const bool stays = !leads[id_of(old)] || is_same(old, x) ||
                       (node.op != Op::composite && std::ranges::equal(operands, node.operands, {}, id_of));
    return stays ? old : remake(nodes, old, operands);
  })[0];
}

}  // namespace

std::vector<std::optional<Tensor>> gradients(const Tensor& y, const Tensor& dy, Operands xs, const OpaqueRule& opaque) {
  Nodes& nodes = nodes_of(y);
  const std::vector<bool> leads = leading_to(xs, nodes);
  std::vector<std::optional<Tensor>> found(leads.size());
  std::map<int, Slices> sliced;
  const auto add = [&](int id, const std::optional<Tensor>& part) {
    if (part) found[id] = found[id] ? *found[id] + *part : *part;
  };
  if (leads[id_of(y)]) add(id_of(y), dy);

  for (int id = id_of(y); id >= 0; --id) {
    for (auto own = sliced.extract(id); own && !own.mapped().empty();)
      add(id, take_joined(own.mapped(), nodes.tensor(id)));
    if (!found[id]) continue;
    const Node& node = nodes[id];
    if (node.op == Op::slice && leads[node.operands[0]]) {
      const auto [entry, is_new] = sliced[node.operands[0]].emplace(node.integers, *found[id]);
      if (!is_new) entry->second += *found[id];
    }
    if (node.op == Op::composite) {
      if (!opaque) continue;  // it is one of xs
      const Tensor back = opaque(nodes.tensor(id), *found[id]);
      if (leads[node.operands[0]]) add(node.operands[0], back);
      continue;
    }
    const auto backward = primitive_of(node.op).backward;
    for (size_t i = 0; backward != nullptr && i < node.operands.size(); ++i) {
      if (leads[node.operands[i]]) add(node.operands[i], backward(nodes.tensor(id), i, *found[id]));
    }
  }
  return collect<std::optional<Tensor>>(xs, [&](const Tensor& x) { return found[id_of(x)]; });
}

Tensor gradient_of_sum(const Tensor& y, const Tensor& x) {
  Nodes& nodes = nodes_of(Tensors{y, x});
  const Tensor ones = broadcast_to(constant(nodes, {{1}}, {}, y.type()), y.shape());
  const std::optional<Tensor> found = gradients(in_primitives(placed(nodes, y), x), ones, {&x, 1})[0];
  return found ? *found : zeros(nodes, x.shape(), x.type());
}

bool passes_gradient(const Tensor& y, Operands xs) { return leading_to(xs, nodes_of(y))[id_of(y)]; }

Tensor grad(const Tensor& y, const Tensor& x) {
  return explained("grad", {y, x}, [&] {
    if (is_plain(x) || !is_real(x.type()) || !is_real(y.type())) refuse("both must be real tensors of a graph");
    // Zero would be right, but hardly what was meant.
    const Tensor own = placed(nodes_of(Tensors{y, x}), y);
    if (!node_of(x).operands.empty() && !std::ranges::binary_search(needed_by({&own, 1}), id_of(x)))
      refuse(
          "the first is not computed from the second. For a part of an input, take that part of the gradient by all of "
          "it");
    return gradient_of_sum(y, x);
  });
}

Tensor with_gradient(const Tensor& y, const std::vector<Tensor>& xs,
                     const std::function<std::vector<Tensor>(const Tensor& dy)>& backward) {
  const Tensor dy = detail::cotangent(y);
  const Tensors found = backward(dy);
  if (found.size() != xs.size()) refuse("with_gradient got {} gradients for {} tensors.", found.size(), xs.size());
  Tensors pairs;
  for (size_t i = 0; i < xs.size(); ++i) pairs.insert(pairs.end(), {xs[i], found[i]});
  return detail::with_gradient(dy, pairs);
}

}  // namespace manyfit::graph

namespace manyfit::detail {

graph::Tensor cotangent(const graph::Tensor& y) {
  return graph::explained("with_gradient", {y},
                          [&] { return apply(graph::Op::cotangent, {y}, {nodes_of(y).new_stream()}); });
}

graph::Tensor with_gradient(const graph::Tensor& cotangent, const graph::Tensors& pairs) {
  graph::Tensors operands{operand_of(cotangent), cotangent};
  operands.insert(operands.end(), pairs.begin(), pairs.end());
  return graph::explained("with_gradient", pairs, [&] { return graph::apply(graph::Op::with_gradient, operands); });
}

}  // namespace manyfit::detail
