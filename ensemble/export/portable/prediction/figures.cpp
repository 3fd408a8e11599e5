#include "ensemble/export/portable/prediction/figures.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"

namespace manyfit::portable {
namespace {

std::vector<double> figures_of(const Model& model, size_t count, const Figures::Of& of) {
  return collect<double>(indices(count), [&](size_t i) { return of(model, i); });
}

}  // namespace

Tensor Figures::list(const Tensor& beside, size_t count, const Of& of) const {
  if (!has_groups()) return constants(beside, figures_of(model_, count, of));
  auto each = collect<std::vector<double>>(
      model_.predicting_groups(), [&](size_t group) { return figures_of(*model_.groups[group].model, count, of); });
  const auto own = std::make_shared<graph::Variable>(
      graph::Variable{graph::Role::state, "figures", {static_cast<int64_t>(count)}, beside.type()});
  variables_[own.get()] = {own, 0, [values = std::move(each)](Owner owner) { return values[owner.group]; }};
  return apply(nodes_of(beside), {.op = graph::Op::variable, .variable = own}, {});
}

Tensor Figures::short_list(const Tensor& beside, size_t count, const Of& of) const {
  if (has_groups()) return list(beside, count, of);
  const std::vector<double> values = figures_of(model_, count, of);
  return std::ranges::count(values, values[0]) == std::ssize(values) ? Tensor(values[0]) : constants(beside, values);
}

}  // namespace manyfit::portable
