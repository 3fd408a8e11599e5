#include "lib/program/lowering/shared_weights.hpp"

#include <algorithm>
#include <array>

#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph {
namespace {

/// Its factors have the rows and one more axis each: that of the matrix's lines, and that of its columns.
using OuterSum = std::array<Tensor, 2>;

/// A matrix, perhaps with axes of 1, as a term of a sum.
struct Part {
  Tensor matrix;
  bool is_transposed;
};

bool adds_matrices(const Tensor& y) {
  return node_of(y).is(Function::add) && y.shape().size() == 2 && row_axes(y.shape()) == 0 &&
         operand_of(y).shape() == operand_of(y, 1).shape();
}

class PartJoiner {
 public:
  explicit PartJoiner(Operands results) : uses_(count_uses(results)), is_inner_(uses_.size()), made_(uses_.size()) {
    for (const int id : needed_by(results)) {
      const Tensor y = nodes_of(results).tensor(id);
      for (size_t side = 0; side < 2 && adds_matrices(y); ++side) {
        const Tensor term = without_views({operand_of(y, side), false}).matrix;
        is_inner_[id_of(term)] = adds_matrices(term) && uses_[id_of(term)] == 1;
      }
    }
  }

  Tensor visit(const Tensor& old, Operands operands) {
    const std::optional<Tensor> total = adds_matrices(old) && !is_inner_[id_of(old)] ? joined(old) : std::nullopt;
    return made_[id_of(old)] = total ? *total : remake(*to_, old, operands);
  }

 private:
  Part without_views(Part part) const {
    for (Tensor& x = part.matrix; uses_[id_of(x)] == 1; x = operand_of(x)) {
      const Op op = node_of(x).op;
      if (op != Op::transpose &&
          (op != Op::reshape || without_units(x.shape()) != without_units(operand_of(x).shape())))
        break;
      // In a squeezed graph, no transposition moves only axes of 1.
      part.is_transposed ^= op == Op::transpose;
    }
    return part;
  }

  std::optional<OuterSum> as_outer_sum(const Part& part) const {
    const Tensor& y = part.matrix;
    if (node_of(y).op != Op::dot || uses_[id_of(y)] > 1) return std::nullopt;
    OuterSum factors{made_[id_of(operand_of(y))], made_[id_of(operand_of(y, 1))]};
    const auto lines = std::ranges::find_if(y.shape(), [](int64_t size) { return size > 1; }) - y.shape().begin();
    if (factors[0].shape()[lines] == 1) std::swap(factors[0], factors[1]);
    for (const size_t side : {0, 1}) {
      const Tensor& own = factors[side];
      if (own.type() != Type::real || without_units(own.shape()) != Shape{kRows, without_units(y.shape())[side]})
        return std::nullopt;
    }
    const bool sums_only_rows =
        count_of(broadcast_shapes(factors[0].shape(), factors[1].shape())) == count_of(y.shape());
    if (!sums_only_rows) return std::nullopt;
    return part.is_transposed ? OuterSum{factors[1], factors[0]} : factors;
  }

  std::optional<Tensor> joined(const Tensor& total) {
    constexpr int64_t kCachedValues = 512;  // of a row, in all the factors
    std::vector<OuterSum> parts;
    std::vector<Part> others;
    for (std::vector<Part> waiting{{total, false}}; !waiting.empty();) {
      const Part term = without_views(waiting.back());
      waiting.pop_back();
      if (is_same(term.matrix, total) || is_inner_[id_of(term.matrix)]) {
        for (const size_t side : {0, 1}) waiting.push_back({operand_of(term.matrix, side), term.is_transposed});
      } else if (const std::optional<OuterSum> part = as_outer_sum(term)) {
        parts.push_back(*part);
      } else {
        others.push_back({made_[id_of(term.matrix)], term.is_transposed});
      }
    }
    const Shape& shape = total.shape();
    if (parts.size() < 2 || std::ssize(parts) * (shape[0] + shape[1]) > kCachedValues) return std::nullopt;
    const auto stacked = [&](size_t side, const Shape& each) {
      return concatenate(collect<Tensor>(parts, [&](const OuterSum& part) { return reshape(part[side], each); }), 1);
    };
    Tensor sum = reshape(dot(stacked(0, {kRows, 1, shape[0], 1}), stacked(1, {kRows, 1, 1, shape[1]}), {0, 1}), shape);
    for (const auto& [matrix, is_transposed] : others) {
      const Tensor other = reshape(matrix, without_units(matrix.shape()));
      sum = to_->add({.op = Op::function,
                      .operands = {id_of(sum), id_of(is_transposed ? transpose(other) : other)},
                      .function = Function::add,
                      .shape = shape});
    }
    return sum;
  }

  std::shared_ptr<Nodes> to_ = std::make_shared<Nodes>();
  // By old node.
  std::vector<int> uses_;
  std::vector<bool> is_inner_;  ///< an addition that is part of a longer one
  Tensors made_;
};

}  // namespace

Tensors with_gradient_parts_joined(Operands results) {
  if (results.empty()) return {};
  PartJoiner joiner(results);
  return rewrite(results, [&](const Tensor& old, Operands operands) { return joiner.visit(old, operands); });
}

}  // namespace manyfit::graph
