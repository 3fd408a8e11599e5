#include "ensemble/export/portable/prediction/columns.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"

namespace manyfit::portable {

using graph::kRows;

Tensor find(const Tensor& x, graph::Constant keys, std::vector<double> answers, double otherwise) {
  graph::Nodes& nodes = nodes_of(x);
  const Tensor known = constant(nodes, std::move(keys), {std::ssize(answers)}, x.type());
  return apply(nodes, {.op = graph::Op::composite, .composite = &kFind, .type = Type::integer, .shape = x.shape()},
               graph::Tensors{x, known, constants(x, std::move(answers), Type::integer),
                              constants(x, {otherwise}, Type::integer)});
}

Tensor sum_over_members(const Tensor& x) {
  return apply(nodes_of(x),
               {.op = graph::Op::composite, .composite = &kSumOverMembers, .type = x.type(), .shape = x.shape()},
               {&x, 1});
}

Tensor constants(const Tensor& beside, std::vector<double> numbers, Type type) {
  const graph::Shape shape{std::ssize(numbers)};
  return constant(nodes_of(beside), {std::move(numbers)}, shape, type);
}

Tensor constants(const Tensor& beside, size_t count, const std::function<double(size_t)>& of, Type type) {
  return constants(beside, collect<double>(indices(count), of), type);
}

Tensor is_nan(const Tensor& x) { return !equal(x, x); }

Tensor columns(const Tensor& x, size_t first, size_t count) {
  return slice(x, 1, static_cast<int64_t>(first), static_cast<int64_t>(first + count));
}

Tensor pick(const Tensor& x, const std::vector<size_t>& places) {
  if (places == indices(places.size(), places[0])) return columns(x, places[0], places.size());
  return take(x, constants(x, {places.begin(), places.end()}, Type::integer), 1);
}

Tensor pick(const Tensor& x, size_t count, const std::function<size_t(size_t)>& place_of) {
  return pick(x, collect<size_t>(indices(count), place_of));
}

Tensor in_runs(const Tensor& x, size_t run) {
  return reshape(x, {kRows, static_cast<int64_t>(width_of(x) / run), static_cast<int64_t>(run)});
}

Tensor flattened(const Tensor& x) { return reshape(x, {kRows, graph::count_of(x.shape())}); }

/// The first of equals.
Tensor argmax(const Tensor& runs) {
  const int64_t last = runs.shape()[2] - 1;
  const Tensor countdown = constants(
      runs, last + 1, [&](size_t i) { return last - i; }, Type::integer);
  return last - max(where(equal(runs, max(runs, 2, true)), countdown, 0), 2);
}

/// Each value goes to its rank, which is how many come before it. The runs are short, and ONNX Runtime's TopK crashes
/// on zero rows.
Tensor sorted(const Tensor& runs) {
  const Tensor places = arange(nodes_of(runs), runs.shape()[2]);
  const Tensor own = reshape(runs, graph::with_axis(runs.shape(), 3));
  const Tensor other = reshape(runs, graph::with_axis(runs.shape(), 2));
  const Tensor comes_before = (other < own) | (equal(other, own) & (places < reshape(places, {runs.shape()[2], 1})));
  return sum(where(equal(sum(comes_before, 3, true), places), own, 0), 2);
}

}  // namespace manyfit::portable
