#include "lib/program/lowering/products.hpp"

#include <algorithm>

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
    return node_of(product).op == Op::dot ? std::optional(Term{product, views}) : std::nullopt;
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

}  // namespace

bool has_shared_factor(const Nodes& nodes, const Node& node) {
  if ((node.op != Op::dot && !node.is(Function::multiply)) || row_axes(node.shape) != 1) return false;
  return row_axes(nodes[node.operands[0]].shape) + row_axes(nodes[node.operands[1]].shape) == 1;
}

Tensors with_addends(Operands results, bool in_lanes) {
  Addends addends(results, in_lanes);
  return rewrite(results, [&](const Tensor& old, Operands operands) { return addends.visit(old, operands); });
}

}  // namespace manyfit::graph
