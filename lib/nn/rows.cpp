#include "lib/nn/rows.hpp"

#include <algorithm>
#include <map>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/gradient.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph {
namespace {

bool is_count_of_rows(const Node& node) {
  return node.op == Op::fact && node.integers[0] == static_cast<int64_t>(Fact::rows);
}

/// With definitions in place of the composites that `expands` names.
Computation expanded(const Computation& computation, const std::function<bool(const Tensor&)>& expands) {
  const auto to = std::make_shared<Nodes>();
  return rewrite(computation, to, [&](const Tensor& old, Operands operands) {
    to->keeps = [keeps = !expands(old)](const Node& /*call*/) { return keeps; };
    return remake(*to, old, operands);
  });
}

Shape fixed_shape(Shape shape, int64_t rows) {
  std::ranges::replace(shape, kRows, rows);
  return shape;
}

/// `leaf` gives what takes a variable's place.
Computation for_count(const Computation& computation, int64_t rows, const std::shared_ptr<Nodes>& to,
                      const std::function<Tensor(const Tensor&)>& leaf) {
  const Computation plain = expanded(computation, [](const Tensor& /*any*/) { return true; });
  return rewrite(plain, to, [&](const Tensor& old, Operands operands) {
    Node node = node_of(old);
    if (node.variable) return leaf(old);
    if (is_count_of_rows(node)) return placed(*to, rows);
    node.integers = fixed_shape(node.integers, rows);  // of a primitive's attributes, only sizes can be negative
    return apply(*to, std::move(node), operands);
  });
}

/// Follows the values that are linear in sums over the rows.
class RowTerms {
 public:
  explicit RowTerms(Nodes& to)
      // A shard does not know its batch's rows, but for this.
      : to_(to), rows_(cast(1 / fact(to, Fact::loss_scale) + 0.5, Type::integer)) {}

  /// What takes a node's place. For such a value that has a further, first axis of rows, whose mean the value is.
  Tensor visit(const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    if (is_count_of_rows(node)) return rows_;
    const auto is_total = [&](int id) { return totals_.contains(id); };
    const bool reads_total = std::ranges::any_of(node.operands, is_total);
    if (!reads_total && !reduces_rows(old)) return remake(to_, old, operands);
    totals_.insert(id_of(old));
    if (is_linear_ && row_axes(node.shape) == 0) {
      if (const auto terms = reads_total ? passed_on(old, operands) : terms_of(old, operands))
        return broadcast_to(*terms, with_axis(node.shape, 0, kRows));
    }
    is_linear_ = false;
    return rows_;
  }

  bool is_linear() const { return is_linear_; }

  static bool reduces_rows(const Tensor& y) {
    const auto has_rows = [&](size_t i) { return row_axes(operand_of(y, i).shape()) > 0; };
    return row_axes(y.shape()) == 0 && std::ranges::any_of(indices(node_of(y).operands.size()), has_rows);
  }

 private:
  std::optional<Tensor> terms_of(const Tensor& y, Operands operands) const {
    const Node& node = node_of(y);
    if (node.op != Op::sum && node.op != Op::dot) return std::nullopt;
    const Tensor terms = node.op == Op::dot ? operands[0] * operands[1] : operands[0];
    if (row_axes(terms.shape()) > 1) return std::nullopt;
    const auto row_axis = static_cast<int>(std::ranges::find(terms.shape(), kRows) - terms.shape().begin());
    Integers others = node.integers;
    std::erase(others, row_axis);
    std::vector<int> order(node.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + row_axis, order.begin() + row_axis + 1);
    return reshape(transpose(reduce(Op::sum, terms, others), order), with_axis(node.shape, 0, kRows)) * rows_;
  }

  std::optional<Tensor> passed_on(const Tensor& y, Operands operands) const {
    const Node& node = node_of(y);
    const auto is_total = [&](size_t i) { return totals_.contains(node.operands[i]); };
    if (node.op == Op::reshape) return reshape(operands[0], with_axis(node.shape, 0, kRows));
    if (node.op == Op::stop_gradient) return stop_gradient(operands[0]);
    if (node.op == Op::cast && node.type == Type::real) return cast(operands[0], Type::real);
    if (node.op == Op::sum)
      return reduce(Op::sum, operands[0], collect<int64_t>(node.integers, [](int64_t axis) { return axis + 1; }));
    const bool is_linear = node.is(Function::add) || node.is(Function::subtract) ||
                           (node.is(Function::multiply) && is_total(0) != is_total(1)) ||
                           (node.is(Function::divide) && !is_total(1));
    if (!is_linear) return std::nullopt;
    const auto aligned = collect<Tensor>(indices(2), [&](size_t i) {
      const Shape shape = padded_to(node.shape.size(), operand_of(y, i).shape());
      return is_total(i) ? reshape(operands[i], with_axis(shape, 0, kRows)) : operands[i];
    });
    return apply(to_, {.op = Op::function, .function = node.function}, aligned);
  }

  Nodes& to_;
  Tensor rows_;
  std::unordered_set<int> totals_;
  bool is_linear_ = true;
};

}  // namespace

Computation with_fixed_rows(const Computation& loss, int64_t rows) {
  const auto to = std::make_shared<Nodes>();
  Tensors variables;
  Computation fixed = for_count(loss, rows, to, [&](const Tensor& old) {
    const Tensor& own = variables.emplace_back(remake(*to, old, {}));
    return node_of(old).is(Role::input) ? take_nearest(own, arange(*to, rows), 0) : own;
  });
  fixed.variables = std::move(variables);
  fixed.loss = mean(*fixed.loss);
  for (Computation::Record& record : fixed.records) record.value = mean(record.value);
  return fixed;
}

Computation backward_pass_of(const Computation& network, int64_t rows) {
  const Tensor& output = *network.output;
  const std::vector<int> uses = count_uses({&output, 1});
  std::map<const Variable*, int64_t> columns;
  int64_t width = 0;
  for (const Tensor& each : network.variables) {
    if (node_of(each).is(Role::input) && uses[id_of(each)] > 0)
      columns[node_of(each).variable.get()] = std::exchange(width, width + count_of(each.shape()));
  }
  for (const int id : needed_by({&output, 1})) {
    if ((*network.nodes)[id].op == Op::with_gradient)
      refuse("A network with a derivative of its own can be differentiated only once from outside.");
  }

  Computation made{std::make_shared<Nodes>()};
  const int64_t length = rows * (width + count_of(output.shape()));
  const Tensor row = declare(made, {Role::input, "x-and-dy", {kRows, length}});
  const Tensor given = reshape(take_nearest(row, arange(*made.nodes, 1), 0), {length});
  const Tensor x = reshape(slice(given, 0, 0, rows * width), {rows, width});
  Tensors wanted{x};
  const auto leaf = [&](const Tensor& old) {
    const Variable& variable = *node_of(old).variable;
    if (variable.role != Role::input) {
      const Tensor own = declare(made, variable);
      return variable.role == Role::parameter ? wanted.emplace_back(own) : own;
    }
    if (!columns.contains(&variable)) return wanted[0];  // nothing reads it
    const Tensor part = slice(x, 1, columns[&variable], columns[&variable] + count_of(old.shape()));
    return cast(reshape(part, fixed_shape(old.shape(), rows)), variable.type);
  };
  const Tensor y = *for_count({network.nodes, network.variables, output}, rows, made.nodes, leaf).output;

  const auto found = gradients(y, reshape(slice(given, 0, rows * width, length), y.shape()), wanted);
  const auto parts = collect<Tensor>(indices(wanted.size()), [&](size_t i) {
    const Shape flat{count_of(wanted[i].shape())};
    return found[i] ? reshape(*found[i], flat) : zeros(*made.nodes, flat);
  });
  const Tensor all = concatenate(parts, 0);
  made.output = broadcast_to(all, {kRows, all.shape()[0]});
  return made;
}

std::optional<Computation> row_by_row(const Computation& loss) {
  const auto to = std::make_shared<Nodes>();
  RowTerms terms(*to);
  const auto has_no_rows = [](const Tensor& each) { return row_axes(each.shape()) == 0; };
  Computation made = rewrite(expanded(loss, has_no_rows), to,
                             [&](const Tensor& old, Operands operands) { return terms.visit(old, operands); });
  if (!terms.is_linear()) return std::nullopt;
  made.loss = broadcast_to(*made.loss, {kRows});
  for (Computation::Record& record : made.records) record.value = broadcast_to(record.value, {kRows});
  return made;
}

}  // namespace manyfit::graph
