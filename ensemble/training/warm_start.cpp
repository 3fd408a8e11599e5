#include "ensemble/training/warm_start.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "ensemble/model/model_file.hpp"
#include "ensemble/options/option_table.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

/// What the weights depend on, beside the columns and the networks.
Spelling meaning_of(const Features& features) {
  const Objective& objective = features.objective;
  Spelling meaning{{"target", fmt::format("{}", fmt::join(features.target_names(), ","))},
                   {"scale", name_of(features.scale)},
                   {"category_embedding", std::to_string(features.category_embedding)},
                   {"loss", name_of(objective.loss)}};
  if (objective.quantiles > 0)
    meaning["quantiles"] = fmt::format("{}", fmt::join(std::span(objective.levels, objective.quantiles), ","));
  if (const auto offset = features.offset_column())
    meaning[name_of(features.columns[*offset].role)] = features.columns[*offset].name;
  return meaning;
}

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

WarmStart::WarmStart(const std::filesystem::path& path) : model_(load_model(path)) {
  for (size_t i = 0; i < model_.members.size(); ++i) {
    if (!model_.members[i].weights.empty()) usable_.push_back(i);
  }
}

Options WarmStart::fill(Options options) const {
  Spelling known = meaning_of(model_.features);
  known["members"] = std::to_string(usable_.size());
  for (const std::string& name : options_deciding(Decides::columns)) {
    if (model_.options.contains(name)) known[name] = model_.options.at(name);
  }
  for (const std::string& name : options_deciding(Decides::network)) {
    std::vector<std::string> values;
    for (const size_t member : usable_) {
      const Settings& settings = model_.settings[model_.members[member].settings];
      if (settings.contains(name)) values.push_back(to_string(settings.at(name)));
    }
    if (values.empty()) continue;
    if (std::ranges::count(values, values[0]) == std::ssize(values)) values.resize(1);
    known[name] = fmt::format("{}", fmt::join(values, "/"));
  }
  const Spelling given = spelled(options);
  for (const auto& [name, value] : known) {
    if (!given.contains(name)) options.set(name, value);
  }
  return options;
}

Features WarmStart::adopt(const Features& chosen) const {
  Features features = model_.features;
  if (const std::string difference = first_difference(meaning_of(features), meaning_of(chosen)); !difference.empty()) {
    refuse("The model given to --init was trained otherwise: {}. Leave that flag out, or train without --init.",
           difference);
  }
  features.rows = chosen.rows;
  features.objective = chosen.objective;
  if (!chosen.encoding.name.empty()) features.encoding = chosen.encoding;
  adopt_bounds(chosen, features);
  for (size_t i = 0; i < features.targets.size(); ++i) {
    FeatureColumn& target = features.columns[features.targets[i]];
    target.class_weights = chosen.target(i).class_weights;
    if (!target.class_weights.empty() && target.categories != chosen.classes(i)) {
      refuse("With --init, --class-weight needs a table that has all of the model's classes.");
    }
  }
  if (const auto was = features.weight_column()) features.columns[*was].role = Role::ignored;
  if (const auto weight = chosen.weight_column()) {
    const FeatureColumn& column = chosen.columns[*weight];
    auto own = std::ranges::find(features.columns, column.name, &FeatureColumn::name);
    if (own == features.columns.end()) own = features.columns.emplace(own);
    if (own->role != Role::ignored)
      refuse("The model given to --init learns from '{}', so it cannot be --weight.", column.name);
    *own = column;
  }
  return features;
}

void WarmStart::check(const Network& network, int id) const {
  const auto same = [](Layer wanted, const Layer& stored) {
    wanted.drops = stored.drops;
    return wanted == stored;
  };
  if (std::ranges::equal(network.layers(), model_.networks[source(id).network].layers(), same)) return;
  refuse(
      "Member {} would have other layers than member {} of the model given to --init. Leave out --hidden, --activation "
      "and their like.",
      id, source(id).id);
}

}  // namespace manyfit
