#include "ensemble/tabular/history.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "ensemble/tabular/features/targets.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

/// The new table's absurd cells are pulled in, and a column that it varies is constant no longer.
void adopt_bounds(const Features& chosen, Features& features) {
  const auto is_constant = [](const FeatureColumn& of) { return of.ordinary && of.ordinary->low == of.ordinary->high; };
  std::map<std::string_view, const FeatureColumn*> by_name;
  for (const FeatureColumn& column : chosen.columns) by_name[column.name] = &column;
  for (FeatureColumn& own : features.columns) {
    const auto now = by_name.find(own.name);
    if (own.role != Role::feature || now == by_name.end() || now->second->type != own.type) continue;
    if (!is_constant(*now->second) && (is_constant(own) || !own.ordinary)) own.ordinary = now->second->ordinary;
  }
}

}  // namespace

Spelling meaning_of(const Features& features) {
  const Objective& objective = features.objective;
  Spelling meaning{{"target", fmt::format("{}", fmt::join(features.target_names(), ","))},
                   {"scale", name_of(features.scale)},
                   {"category_embedding", std::to_string(features.category_embedding)},
                   {"loss", name_of(objective.loss)}};
  if (features.log_target()) meaning["log_target"] = "true";
  if (features.arrangement) meaning["input_shape"] = fmt::format("{}", fmt::join(features.arrangement->shape, ","));
  if (objective.quantiles > 0)
    meaning["quantiles"] = fmt::format("{}", fmt::join(std::span(objective.levels, objective.quantiles), ","));
  if (const auto offset = features.offset_column())
    meaning[name_of(features.columns[*offset].role)] = features.columns[*offset].name;
  return meaning;
}

History History::of_group(size_t position, const Features& whole) const {
  if (!of_groups.contains(position)) return {.shared = &whole};
  const Spelling& own = of_groups.at(position).options;
  return {.of_recipe = own, .lacks_refit = !own.contains("refit"), .shared = &whole};
}

Options History::fill(Options options) const {
  const bool chose_validation = options.valid || has_folds(options) || options.bootstrap;
  const Spelling given = of_model.empty() ? Spelling() : spelled(options);
  for (const auto& [name, value] : of_model) {
    if (!given.contains(name)) options.set(name, value);
  }
  for (const auto& [name, value] : of_recipe) {
    const bool is_settled = ((name == "valid" || name == "folds") && chose_validation) ||
                            ((name == "lr" || name == "batch_size") && options.per_device_batch);
    if (!is_settled && options.get(name).empty()) options.set(name, value);
  }
  return checked(std::move(options));
}

Features History::adopt(const Features& chosen) const {
  Features adopted = features.value_or(chosen);
  if (const std::string difference = first_difference(meaning_of(adopted), meaning_of(chosen)); !difference.empty()) {
    refuse("The model given to ⟦init⟧ was trained otherwise: {}. Leave that setting out, or train without ⟦init⟧.",
           difference);
  }
  if (adopted.own_loss != chosen.own_loss) {
    refuse(
        "The model given to ⟦init⟧ was trained with the loss {}, and this is {}. Give the same, or train without "
        "⟦init⟧.",
        adopted.loss_name(), chosen.loss_name());
  }
  adopted.rows = chosen.rows;
  adopted.objective = chosen.objective;
  adopted.threshold = chosen.threshold;
  adopted.id = chosen.id;
  const auto id = std::ranges::find(adopted.columns, chosen.id, &FeatureColumn::name);
  if (id != adopted.columns.end() && id->role == Role::feature)
    refuse("The model given to ⟦init⟧ learns from '{}', so it cannot be ⟦id⟧.", chosen.id);
  if (!chosen.encoding.name.empty()) adopted.encoding = chosen.encoding;
  if (adopted.threshold.is_given()) require_two_classes(adopted);
  adopt_bounds(chosen, adopted);
  for (size_t i = 0; i < adopted.targets.size(); ++i) {
    FeatureColumn& target = adopted.columns[adopted.targets[i]];
    target.class_weights = chosen.target(i).class_weights;
    if (!target.class_weights.empty() && target.categories != chosen.classes(i)) {
      refuse("With ⟦init⟧, ⟦class_weight⟧ needs a table that has all of the model's classes.");
    }
  }
  if (const auto was = adopted.weight_column()) adopted.columns[*was].role = Role::ignored;
  if (const auto weight = chosen.weight_column()) {
    const FeatureColumn& column = chosen.columns[*weight];
    auto own = std::ranges::find(adopted.columns, column.name, &FeatureColumn::name);
    if (own == adopted.columns.end()) own = adopted.columns.emplace(own);
    if (own->role != Role::ignored)
      refuse("The model given to ⟦init⟧ learns from '{}', so it cannot be ⟦weight⟧.", column.name);
    *own = column;
  }
  return adopted;
}

}  // namespace manyfit
