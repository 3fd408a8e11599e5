#include "lib/nn/losses.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/elementwise.hpp"
#include "lib/graph/primitives/primitive.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit::graph {
namespace {

using primitives::need;

constexpr size_t kConstants = 3;  // before the levels of the quantiles

Objective stored_objective(const Node& call) {
  const std::vector<double>& numbers = call.numbers;
  need(call.integers.size() == 2 && numbers.size() >= kConstants &&
           numbers.size() <= kConstants + Objective::kMaxQuantiles &&
           std::ranges::all_of(numbers, [](double number) { return std::abs(number) < 1e38; }),
       "its constants are wrong");
  Objective objective{static_cast<Loss>(call.composite->variant),
                      call.integers[0] != 0,
                      call.integers[1] != 0,
                      static_cast<float>(numbers[0]),
                      static_cast<float>(numbers[1]),
                      static_cast<float>(numbers[2]),
                      static_cast<int>(numbers.size() - kConstants)};
  std::copy(numbers.begin() + kConstants, numbers.end(), objective.levels);
  need(objective.parts() > 0, "it has no levels");
  return objective;
}

/// `smoothing` of the label's weight is spread over all classes.
Tensor of_classes(const Tensor& logits, const Tensor& label, double smoothing) {
  const int64_t classes = logits.shape().back();
  const double other = smoothing / static_cast<double>(classes);
  const Tensor logarithms = log_softmax(logits);
  const Tensor own = where(equal(label, arange(nodes_of(logits), classes)), logarithms, 0);
  return -sum(smoothing == 0 ? own : own * (1 - smoothing) + logarithms * other, -1, true);
}

Tensor define_loss(Operands operands, const Node& call) {
  const Objective objective = stored_objective(call);
  const Tensor& outputs = operands[0];
  const Tensor& y = operands[1];
  need(outputs.shape().size() == 2 && has_rows_first(outputs.shape()) && outputs.shape()[1] <= kMaxInteger &&
           outputs.type() == Type::real && y.type() == Type::real,
       "it takes real [rows, outputs]");
  const auto width = static_cast<int>(outputs.shape()[1]);
  const int targets = objective.targets(width);
  need(width % objective.parts() == 0 && y.shape() == Shape{kRows, objective.columns_of_y(targets)},
       "the outputs do not fit the targets");
  const auto part_of = [&](const Tensor& all, int64_t index) {
    return slice(all, 1, index * targets, (index + 1) * targets);
  };

  Tensor each;
  if (objective.link() == Link::softmax) each = of_classes(outputs, part_of(y, 0), objective.label_smoothing);
  with_target_loss(objective, [&](auto formula) {
    Tensors parts(objective.parts());
    for (int i = 0; i < objective.parts(); ++i) parts[i] = part_of(outputs, i);
    if (objective.offset) parts[0] += slice(y, 1, y.shape()[1] - 1, y.shape()[1]);
    each = formula(Strided<Tensor>{parts.data()}, part_of(y, 0), Tensor(0));
  });
  return mean(objective.weighted ? each * part_of(y, 1) : each, 1);
}

}  // namespace

const Composite& composites::of(Loss loss) {
  static const std::vector<Composite> kAll = [] {
    std::vector<Composite> all(names_of(Loss{}).size());
    for (int i = 0; i < std::ssize(all); ++i) all[i] = {names_of(Loss{})[i], 2, define_loss, i};
    return all;
  }();
  return kAll[static_cast<size_t>(loss)];
}

std::optional<Objective> objective_of(const Node& node) {
  if (node.composite == nullptr || node.composite->define != define_loss) return std::nullopt;
  return stored_objective(node);
}

Tensor row_losses(const Tensor& outputs, const Tensor& y, const Objective& objective) {
  std::vector<double> numbers{objective.label_smoothing, objective.huber_delta, objective.tweedie_power};
  numbers.insert(numbers.end(), objective.levels, objective.levels + objective.quantiles);
  return explained(name_of(objective.loss), {outputs, y}, [&] {
    return call(composites::of(objective.loss), {outputs, y}, {objective.weighted, objective.offset}, numbers);
  });
}

void add_loss(Computation& computation, const Objective& objective) {
  const int columns = objective.columns_of_y(objective.targets(static_cast<int>(computation.output->shape().back())));
  computation.loss =
      row_losses(*computation.output, declare(computation, {Role::input, "y", {kRows, columns}}), objective);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  return explained("cross_entropy", {logits, labels}, [&] {
    need(labels.type() == Type::integer, "the labels must be integers. An input can be declared so");
    need(!logits.shape().empty() && labels.shape() == Shape(logits.shape().begin(), logits.shape().end() - 1),
         "the labels must have the shape of the logits, less the last axis");
    const Tensor column = reshape(labels, with_axis(labels.shape(), labels.shape().size()));
    // The built-in loss takes any label for a class, so it gets only those that Stack checks.
    if (labels.shape() == Shape{kRows} && node_of(labels).is(Role::input) && logits.shape()[1] != kRows)
      return row_losses(cast(logits, Type::real), cast(column, Type::real), {Loss::cross_entropy});
    return reshape(-take_along_axis(log_softmax(logits), column, -1), labels.shape());
  });
}

}  // namespace manyfit::graph
