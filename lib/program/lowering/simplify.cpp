#include "lib/program/lowering/simplify.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/evaluate.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/nn/composites.hpp"
#include "lib/program/lowering/view.hpp"

namespace manyfit::graph {
namespace {

/// A constant takes its room in every program, and the reference formulas are slow.
bool is_worth_folding(const Nodes& nodes, const Node& node) {
  constexpr int64_t kSmall = 1 << 12;
  const bool is_computed = node.op == Op::arange || (node.op > Op::random && node.op < Op::composite);
  if (!is_computed || node.op == Op::broadcast || node.type == Type::text || row_axes(node.shape) > 0) return false;
  int64_t largest = kSmall;
  for (const int operand : node.operands) {
    if (nodes[operand].op != Op::constant) return false;
    largest = std::max(largest, count_of(nodes[operand].shape));
  }
  const Shape work =
      node.op == Op::dot ? broadcast_shapes(nodes[node.operands[0]].shape, nodes[node.operands[1]].shape) : node.shape;
  return count_of(work) <= largest;
}

Tensor folded(const Tensor& x) {
  Nodes& nodes = nodes_of(x);
  const Node& node = node_of(x);
  if (!is_worth_folding(nodes, node)) return x;
  std::vector<Values> operands(node.operands.size());
  const Leaves none;
  Arguments arguments{node, {}, none};
  for (size_t i = 0; const int id : node.operands)
    arguments.operands.push_back(&(operands[i++] = {nodes[id].shape, nodes[id].constant->numbers}));
  auto values = std::make_shared<const Constant>(Constant{compute(arguments).numbers});
  return nodes.add({.op = Op::constant, .constant = std::move(values), .type = node.type, .shape = node.shape});
}

/// The operand that a function passes on unchanged, if there is one.
std::optional<Tensor> passed_on(Function function, const Tensors& x) {
  const auto is = [&](size_t index, double number) { return node_of(x[index]).is_number(number); };
  const double neutral =
      function == Function::multiply || function == Function::divide || function == Function::power ? 1 : 0;
  switch (function) {
    case Function::add:
    case Function::multiply:
      if (is(0, neutral)) return x[1];
      [[fallthrough]];
    case Function::subtract:
    case Function::divide:
    case Function::power: return is(1, neutral) ? std::optional(x[0]) : std::nullopt;
    case Function::where:
      if (is(0, 1) || is_same(x[1], x[2])) return x[1];
      return is(0, 0) ? std::optional(x[2]) : std::nullopt;
    default: return std::nullopt;
  }
}

Tensor simplified_function(Nodes& to, const Node& node, Operands operands) {
  Tensors narrow(operands.begin(), operands.end());
  for (Tensor& operand : narrow) {
    while (node_of(operand).op == Op::broadcast) operand = operand_of(operand);
  }
  const std::optional<Tensor> same = passed_on(node.function, narrow);
  Tensor result = same ? *same : folded(apply(to, {.op = Op::function, .function = node.function}, narrow));
  if (result.shape() == node.shape) return result;
  return broadcast_to(folded(reshape(result, padded_to(node.shape.size(), result.shape()))), node.shape);
}

/// One reshape in the place of two.
Tensor reshaped_once(const Tensor& x, const Shape& shape) {
  return reshape(node_of(x).op == Op::reshape ? operand_of(x) : x, shape);
}

/// A broadcast stays last where it can, since the functions that follow look for it there.
Tensor simplified_reshape(const Tensor& x, const Shape& shape) {
  if (node_of(x).op != Op::broadcast || without_units(x.shape()) != without_units(shape))
    return folded(reshaped_once(x, shape));
  const Tensor narrow = operand_of(x);
  Shape own = shape;
  for (size_t axis = 0; int64_t & size : own) {
    if (size == 1) continue;
    while (x.shape()[axis] == 1) ++axis;
    size = narrow.shape()[axis++];
  }
  return broadcast_to(folded(reshaped_once(narrow, own)), shape);
}

/// A slice of a concatenation that takes whole parts, or lies in one, needs no others. So the steps of a sequence are
/// joined only if something reads them together.
Tensor simplified_slice(const Tensor& x, int axis, int64_t start, int64_t stop) {
  const Node& node = node_of(x);
  if (stop - start == x.shape()[axis]) return x;
  if (node.op == Op::broadcast && operand_of(x).shape()[axis] == 1) {
    Shape shape = x.shape();
    shape[axis] = stop - start;
    return broadcast_to(operand_of(x), shape);
  }
  if (node.op != Op::concatenate || node.integers[0] != axis) return folded(slice(x, axis, start, stop));
  Tensors parts;
  int64_t taken = 0;
  for (int64_t i = 0, end = 0; end < stop; ++i) {
    const int64_t first = std::exchange(end, end + (*Nodes::of(x))[node.operands[i]].shape[axis]);
    if (first <= start && stop <= end) return simplified_slice(operand_of(x, i), axis, start - first, stop - first);
    if (first < start || end > stop) continue;
    parts.push_back(operand_of(x, i));
    taken += end - first;
  }
  return taken == stop - start ? concatenate(parts, axis) : slice(x, axis, start, stop);
}

/// Windows that do not overlap need only be laid side by side.
std::optional<Tensor> side_by_side(const Tensor& x, const Node& overlap) {
  const auto axis = static_cast<int>(overlap.integers[0]);
  const int64_t positions = x.shape()[axis];
  const int64_t taps = x.shape()[axis + 1];
  const int64_t stride = positions == 1 ? taps : overlap.integers[1];
  if (taps > stride || (taps > 1 && overlap.integers[2] > 1) || stride > overlap.shape[axis]) return std::nullopt;
  Shape joined = overlap.shape;
  joined[axis] = positions * stride;
  return pad(reshape(pad(x, axis + 1, 0, stride - taps), joined), axis, 0, overlap.shape[axis] - joined[axis]);
}

Tensor squeezed_function(Nodes& to, Node node, Operands operands) {
  const Shape wide = std::exchange(node.shape, without_units(node.shape));
  node.operands = collect<int>(operands, [&](const Tensor& operand) {
    const Shape padded = padded_to(wide.size(), operand.shape());
    Shape own;
    for (size_t axis = 0; axis < wide.size(); ++axis) {
      if (own.empty() ? padded[axis] != 1 : wide[axis] != 1) own.push_back(padded[axis]);
    }
    return id_of(reshaped_once(operand, own));
  });
  return reshape(to.add(std::move(node)), wide);
}

Tensor squeezed_reduction(Nodes& to, Node node, const Tensor& terms) {
  const Shape wide = std::exchange(node.shape, without_units(terms.shape()));
  node.operands = {id_of(reshaped_once(terms, node.shape))};
  const Integers reduced = std::exchange(node.integers, {});
  for (const int64_t axis : reduced) {
    if (terms.shape()[axis] == 1) continue;
    node.integers.push_back(axis - std::count(terms.shape().begin(), terms.shape().begin() + axis, 1));
    node.shape[node.integers.back()] = 1;
  }
  return reshape(to.add(std::move(node)), wide);
}

bool is_zeros(Tensor x) {
  while (is_view(node_of(x))) x = operand_of(x);
  return node_of(x).is_number(0);
}

bool moves_only_units(const Node& transposition, const Shape& from) {
  Integers order = transposition.integers;
  std::erase_if(order, [&](int64_t axis) { return from[axis] == 1; });
  return std::ranges::is_sorted(order);
}

}  // namespace

Computation in_mode(const Computation& computation, Mode mode, const std::shared_ptr<Nodes>& to) {
  return rewrite(computation, to, [&](const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    const auto is = [&](Fact fact) { return node.op == Op::fact && node.integers[0] == static_cast<int64_t>(fact); };
    if (is(Fact::training)) return constant(*to, {{mode.training ? 1.0 : 0.0}}, {}, Type::boolean);
    if (is(Fact::dropout) && !mode.drops) return constant(*to, {{0}}, {}, Type::real);
    if (node.op == Op::with_gradient && !mode.training) return operands[0];
    return node.is(composites::kDropout) && !mode.drops ? operands[0] : remake(*to, old, operands);
  });
}

Tensors simplified(Operands results) {
  const auto to = std::make_shared<Nodes>(true);
  return rewrite(results, [&](const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    if (node.op >= Op::stop_gradient && node.op <= Op::with_gradient) return operands[0];
    // x - stop_gradient(x) is there only for its derivative.
    if (node.is(Function::subtract) && node_of(operand_of(old, 1)).op == Op::stop_gradient &&
        is_same(operands[0], operands[1]))
      return zeros(*to, node.shape, node.type);
    if (node.op == Op::function) return simplified_function(*to, node, operands);
    // As a recurrent layer's first state is.
    if (node.op == Op::dot && std::ranges::any_of(operands, is_zeros)) return zeros(*to, node.shape, node.type);
    if (node.op == Op::reshape) return simplified_reshape(operands[0], node.shape);
    if (node.op == Op::slice)
      return simplified_slice(operands[0], static_cast<int>(node.integers[0]), node.integers[1], node.integers[2]);
    if (const auto laid = node.op == Op::overlap_add ? side_by_side(operands[0], node) : std::nullopt) return *laid;
    return folded(remake(*to, old, operands));
  });
}

Tensors with_short_reductions_unrolled(Operands results) {
  constexpr int64_t kFewTerms = 4;
  const auto to = std::make_shared<Nodes>(true);
  return rewrite(results, [&](const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    const bool is_short = (node.op == Op::sum || node.op == Op::max) && row_axes(node.shape) == 1 &&
                          row_axes(operands[0].shape()) == 1 &&
                          count_of(operands[0].shape()) <= kFewTerms * count_of(node.shape);
    if (!is_short) return remake(*to, old, operands);
    Tensors terms{operands[0]};
    for (const int64_t axis : node.integers) {
      for (const Tensor& whole : std::exchange(terms, {})) {
        for (int64_t i = 0; i < whole.shape()[axis]; ++i)
          terms.push_back(slice(whole, static_cast<int>(axis), i, i + 1));
      }
    }
    const Node combine{
        .op = Op::function, .function = node.op == Op::sum ? Function::add : Function::maximum, .shape = node.shape};
    return std::accumulate(terms.begin() + 1, terms.end(), terms[0], [&](const Tensor& total, const Tensor& term) {
      Node step = combine;
      step.operands = {id_of(total), id_of(term)};
      return to->add(std::move(step));
    });
  });
}

Tensors squeezed(Operands results) {
  const auto to = std::make_shared<Nodes>(true);
  return rewrite(results, [&](const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    if (node.op == Op::function) return squeezed_function(*to, node, operands);
    if (node.op == Op::sum || node.op == Op::max) return squeezed_reduction(*to, node, operands[0]);
    if (node.op == Op::reshape || (node.op == Op::transpose && moves_only_units(node, operands[0].shape())))
      return reshaped_once(operands[0], node.shape);
    return remake(*to, old, operands);
  });
}

}  // namespace manyfit::graph
