#include "lib/program/lowering/products.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph {
namespace {

/// A product that only one addition reads, through some views.
struct Term {
  Tensor product;
  Tensors views{};  ///< of the old graph, from the addition down

  bool keeps_order() const {
    return std::ranges::all_of(views, [](const Tensor& view) { return node_of(view).op == Op::reshape; });
  }
  bool sums_rows() const {
    return row_axes(operand_of(product).shape()) + row_axes(operand_of(product, 1).shape()) > 0;
  }
};

class Addends {
 public:
  Addends(Operands results, bool in_lanes) : uses_(count_uses(results)), made_(uses_.size()), in_lanes_(in_lanes) {}

  Tensor visit(const Tensor& old, Operands operands) {
    std::optional<Tensor> sum;
    for (size_t side = 2; node_of(old).is(Function::add) && !sum && side-- > 0;) {
      const std::optional<Term> term = term_of(old, side);
      if (!term || node_of(term->product).operands.size() > 2) continue;
      sum = row_axes(old.shape()) == 0 ? onto_product(old, *term, 1 - side) : onto_tensor(old, *term, 1 - side);
    }
    return made_[id_of(old)] = sum ? *sum : remake(*to_, old, operands);
  }

 private:
  std::optional<Term> term_of(const Tensor& sum, size_t side) const {
    Tensor x = operand_of(sum, side);
    if (x.shape() != sum.shape()) return std::nullopt;
    Tensors views;
    for (; uses_[id_of(x)] == 1 && (node_of(x).op == Op::reshape || node_of(x).op == Op::transpose); x = operand_of(x))
      views.push_back(x);
    if (uses_[id_of(x)] > 1) return std::nullopt;
    Tensor product = made_[id_of(x)];
    if (node_of(product).op == Op::reshape) product = operand_of(product);  // an earlier sum
    if (is_outer_product(product)) product = as_dot(product);
    return node_of(product).op == Op::dot ? std::optional(Term{product, views}) : std::nullopt;
  }

  /// As a weight's gradient is, for a single row.
  static bool is_outer_product(const Tensor& y) {
    if (!node_of(y).is(Function::multiply) || y.shape().size() != 2 || row_axes(y.shape()) > 0) return false;
    const int64_t left = count_of(operand_of(y).shape());
    return left > 1 && left < count_of(y.shape()) && left * count_of(operand_of(y, 1).shape()) == count_of(y.shape());
  }
  static Tensor as_dot(const Tensor& y) {
    const auto factor = [&](size_t i) { return reshape(operand_of(y, i), padded_to(2, operand_of(y, i).shape())); };
    return Nodes::of(y)->add({.op = Op::dot, .operands = {id_of(factor(0)), id_of(factor(1))}, .shape = y.shape()});
  }

  Tensor adding(const Tensor& product, const Tensor& addend) {
    Node node = node_of(product);
    node.operands.push_back(id_of(addend));
    return to_->add(std::move(node));
  }

  std::optional<Tensor> onto_product(const Tensor& sum, const Term& term, size_t other_side) {
    const std::optional<Term> other = term_of(sum, other_side);
    if (!other || !other->keeps_order() || !term.keeps_order() || other->product.shape() != term.product.shape() ||
        other->sums_rows() != term.sums_rows()) {
      return std::nullopt;
    }
    return reshape(adding(term.product, other->product), sum.shape());
  }

  std::optional<Tensor> onto_tensor(const Tensor& sum, const Term& term, size_t other_side) {
    const Tensor other = operand_of(sum, other_side);
    const bool would_be_fused =
        node_of(made_[id_of(other)]).op == Op::function && other.shape() == sum.shape() && uses_[id_of(other)] == 1;
    if (!in_lanes_ || would_be_fused || !has_shared_factor(*to_, node_of(term.product))) return std::nullopt;
    Tensor addend = broadcast_to(made_[id_of(other)], sum.shape());
    for (const Tensor& view : term.views) {
      addend = node_of(view).op == Op::reshape ? reshape(addend, operand_of(view).shape())
                                               : transpose(addend, inverse_of(node_of(view).integers));
    }
    Tensor y = adding(term.product, addend);
    for (auto view = term.views.rbegin(); view != term.views.rend(); ++view) y = remake(*to_, *view, {&y, 1});
    return y;
  }

  std::shared_ptr<Nodes> to_ = std::make_shared<Nodes>();
  std::vector<int> uses_;
  Tensors made_;
  bool in_lanes_;
};

/// Whether a product would spend more on reading and writing its result than on its factors.
bool is_shallow(const Tensor& product) {
  constexpr int64_t kUsualRows = 32;
  const auto size_of = [&](size_t factor) { return count_of(operand_of(product, factor).shape(), kUsualRows); };
  return count_of(product.shape()) > 2 * (size_of(0) + size_of(1));
}

/// For the last of several shallow products that add in place: one deep product of their stacked factors.
Tensor joined(const Tensor& last) {
  constexpr size_t kFewProducts = 4;
  if (!is_shallow(last) || last.shape().size() == kMaxRank) return last;
  const auto is_alike = [&](const Tensor& other) {
    const auto has_like = [&](size_t i) {
      return operand_of(other, i).shape() == operand_of(last, i).shape() &&
             operand_of(other, i).type() == operand_of(last, i).type();
    };
    return node_of(other).integers == node_of(last).integers && has_like(0) && has_like(1);
  };
  Tensors chain{last};
  while (adds_in_place(node_of(chain.back())) && is_alike(operand_of(chain.back(), 2)))
    chain.push_back(operand_of(chain.back(), 2));
  if (chain.size() < kFewProducts) return last;

  Node node{.op = Op::dot, .integers = {0}, .shape = with_axis(last.shape(), 0)};
  for (const int64_t axis : node_of(last).integers) node.integers.push_back(axis + 1);
  for (const size_t factor : {0, 1}) {
    const Shape shape = with_axis(operand_of(last, factor).shape(), 0);
    const auto parts =
        collect<Tensor>(chain, [&](const Tensor& each) { return reshape(operand_of(each, factor), shape); });
    node.operands.push_back(id_of(concatenate(parts, 0)));
  }
  const Tensor sum = reshape(Nodes::of(last)->add(std::move(node)), last.shape());
  return adds_in_place(node_of(chain.back())) ? sum + operand_of(chain.back(), 2) : sum;
}

Tensors with_chains_joined(Operands results) {
  const Nodes& nodes = nodes_of(results);
  std::vector<bool> goes_on(nodes.size());
  for (const int id : needed_by(results)) {
    if (adds_in_place(nodes[id])) goes_on[nodes[id].operands[2]] = true;
  }
  const auto to = std::make_shared<Nodes>();
  return rewrite(results, [&](const Tensor& old, Operands operands) {
    const Tensor made = remake(*to, old, operands);
    return adds_in_place(node_of(old)) && !goes_on[id_of(old)] ? joined(made) : made;
  });
}

}  // namespace

bool has_shared_factor(const Nodes& nodes, const Node& node) {
  if ((node.op != Op::dot && !node.is(Function::multiply)) || row_axes(node.shape) != 1) return false;
  return row_axes(nodes[node.operands[0]].shape) + row_axes(nodes[node.operands[1]].shape) == 1;
}

Tensors with_addends(Operands results, bool in_lanes) {
  if (results.empty()) return {};
  Addends addends(results, in_lanes);
  return with_chains_joined(
      rewrite(results, [&](const Tensor& old, Operands operands) { return addends.visit(old, operands); }));
}

}  // namespace manyfit::graph
