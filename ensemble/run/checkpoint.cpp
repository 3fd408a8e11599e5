#include "ensemble/run/checkpoint.hpp"

#include <bit>
#include <utility>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/results_json.hpp"
#include "ensemble/tabular/recipe.hpp"
#include "lib/core/vectors.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

constexpr int kCheckpointVersion = 2;

/// The epochs are compared member by member, and a refit comes after all else.
Spelling to_match(Spelling options) {
  for (const char* name : {"epochs", "refit", kCodeOption}) options.erase(name);
  return options;
}

bool never_runs_out(const Spelling& options) {
  return options.contains("patience") && options.contains("epochs") && options.at("patience") == options.at("epochs");
}

/// A trial's optimizer may have defaults of its own in place of the plain ones, which never change and need no keeping.
void forget_plain_defaults(Spelling& options) {
  const Spelling plain = spelled(with_recipe({.recipe = "plain"}));
  const bool is_plain = options.contains("recipe") && options.at("recipe") == "plain";
  std::erase_if(options, [&](const auto& option) {
    const std::string& name = option.first;
    return (name == "momentum" || (is_plain && (name == "lr" || name == "beta2"))) && option.second == plain.at(name);
  });
}

/// Those of a run's options that a recipe may have given it.
Spelling of_recipe(Spelling options) {
  // Such a patience follows the epochs, which may grow, or differ between trials.
  if (never_runs_out(options) || !options.contains("epochs")) options.erase("patience");
  std::erase_if(options, [](const auto& option) { return !is_of_recipe(option.first); });
  return options;
}

/// Most groups have the same recipe as many others.
Json groups_to_json(const GroupRecipes& groups) {
  std::map<GroupRecipe, std::vector<size_t>> alike;
  for (const auto& [position, recipe] : groups) alike[recipe].push_back(position);
  Json json = Json::array();
  for (const auto& [recipe, positions] : alike)
    json.push_back(
        {{"positions", positions}, {"options", recipe.options}, {"holds_nothing_out", recipe.holds_nothing_out}});
  return json;
}

GroupRecipes groups_from_json(const Json& json) {
  GroupRecipes groups;
  for (const Json& alike : json) {
    GroupRecipe recipe{alike.at("options").get<Spelling>(), alike.at("holds_nothing_out").get<bool>()};
    add_newer_options(recipe.options);
    for (const Json& position : alike.at("positions")) groups[count_from<size_t>(position)] = recipe;
  }
  return groups;
}

Json plan_to_json(const MixPlan& plan) {
  const auto space_to_json = [](const std::vector<Vary>& space) {
    return collect<Json>(space, [](const Vary& vary) { return Json::array({vary.name, vary.values}); });
  };
  return {{"quick", plan.quick},
          {"probe", settings_to_json(plan.probe)},
          {"thorough", collect<Json>(plan.thorough, settings_to_json)},
          {"affordable", collect<Json>(plan.affordable, settings_to_json)},
          {"spaces", collect<Json>(plan.spaces, space_to_json)}};
}

MixPlan plan_from_json(const Json& json, size_t trials) {
  const auto trial_from = [](const Json& trial) {
    count_from<int>(trial.at("epochs"));  // a time budget may shorten them
    return settings_from_json(trial);
  };
  const auto space_from = [](const Json& space) {
    return collect<Vary>(space, [](const Json& vary) { return Vary{vary.at(0), vary.at(1)}; });
  };
  MixPlan plan{count_from<size_t>(json.at("quick")), trial_from(json.at("probe")),
               collect<Settings>(json.at("thorough"), trial_from), collect<Settings>(json.at("affordable"), trial_from),
               collect<std::vector<Vary>>(json.at("spaces"), space_from)};
  require(plan.quick > 0 && plan.quick <= trials && !plan.spaces.empty(), "its plan does not fit its trials");
  return plan;
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const CheckpointHeader& header,
                      std::span<MemberState> members) {
  size_t floats = 0;
  for (MemberState& member : members)
    for_each_vector(member, [&](std::span<float> values) { floats += values.size(); });
  Json json{{"format_version", kCheckpointVersion},
            {"began_in_version", header.rules == Rules::version_1 ? 1 : kCheckpointVersion},
            {"options", header.options},
            {"rows", header.rows},
            {"data_checksum", header.checksum},
            {"members", header.members},
            {"refits", members.size() - header.members},
            {"stage", header.search.stage},
            {"cut", header.search.cut},
            {"search", Leaderboard{.trials = header.search.trials}}};
  if (header.search.plan) json["plan"] = plan_to_json(*header.search.plan);
  if (!header.groups.empty()) json["groups"] = groups_to_json(header.groups);
  SafetensorsWriter file(
      path, {{"members", DType::F64, {members.size(), FlatState::kColumns}}, {"vectors", DType::F32, {floats}}},
      {{kCheckpointKey, to_text(json)}});
  for (const MemberState& member : members) file.append(std::bit_cast<FlatState::Row>(flatten(member)));
  for (MemberState& member : members) for_each_vector(member, [&](std::span<float> values) { file.append(values); });
  file.commit();
}

bool is_checkpoint(const std::filesystem::path& path) {
  try {
    return SafetensorsReader(path).metadata().contains(kCheckpointKey);
  } catch (const InputError&) {
    return false;
  }
}

bool has_contents(const std::filesystem::path& path) {
  return world().agree(world().rank() == 0 && std::filesystem::is_regular_file(path) &&
                       !std::filesystem::is_empty(path));
}

Checkpoint::Checkpoint(std::filesystem::path path) : path_(std::move(path)) {
  if (world().rank() == 0 && !file_.emplace(path_).metadata().contains(kCheckpointKey))
    refuse("{} is not a checkpoint. To start from a model's weights, use ⟦init⟧.", path_.string());
  std::string text = file_ ? file_->metadata().find(kCheckpointKey)->second : "";
  world().broadcast(text);
  try {
    const Json json = parse_untrusted(text);
    if (const auto version = count_from<int>(json.at("format_version")); version <= kCheckpointVersion) {
      header_ = {json.at("options").get<Spelling>(),
                 count_from<size_t>(json.at("rows")),
                 count_from<uint32_t>(json.at("data_checksum")),
                 count_from<size_t>(json.at("members")),
                 {count_from<int>(json.at("stage")), json.at("search").get<Leaderboard>().trials,
                  json.at("cut").get<std::set<size_t>>()},
                 json.value("began_in_version", 1) == 1 ? Rules::version_1 : Rules::current};
      add_newer_options(header_.options);
      if (json.contains("plan")) header_.search.plan = plan_from_json(json.at("plan"), header_.search.trials.size());
      if (json.contains("groups")) header_.groups = groups_from_json(json.at("groups"));
      const size_t rows = header_.members + count_from<uint32_t>(json.value("refits", Json(0U)));
      const size_t columns = version == 1 ? FlatState::kColumnsOfVersion1 : FlatState::kColumns;
      std::vector<double> table = file_ ? file_->read<double>("members", {rows, columns}) : std::vector<double>();
      world().broadcast(table);
      for (FlatState::Row row{}; states_.size() < rows; states_.push_back(std::bit_cast<FlatState>(row)))
        std::copy_n(&table[states_.size() * columns], columns, row.begin());
      return;
    }
  } catch (const std::exception& error) {
    refuse("{} is damaged: {} Remove it to start again.", path_.string(), error.what());
  }
  refuse("{} has a newer format than this manyfit reads. Upgrade manyfit.", path_.string());
}

/// Version 1 has the epochs only member by member.
Spelling Checkpoint::options_with_epochs() const {
  Spelling options = header_.options;
  if (!states_.empty() &&
      std::ranges::adjacent_find(states_, std::not_equal_to(), &FlatState::planned_epochs) == states_.end())
    options.try_emplace("epochs", fmt::format("{}", states_[0].planned_epochs));
  return options;
}

History Checkpoint::history() const {
  Spelling options = options_with_epochs();
  if (!header_.search.trials.empty()) forget_plain_defaults(options);
  History history{.of_recipe = of_recipe(std::move(options)),
                  .rules = header_.rules,
                  .lacks_refit = !header_.options.contains("refit"),
                  .of_groups = header_.groups};
  if (header_.search.trials.empty())
    history.of_recipe.try_emplace("members", std::to_string(header_.members));  // with `per`, the options have it
  if (header_.search.plan) history.of_recipe["members"] = std::to_string(header_.search.trials[0].members);
  for (auto& [position, group] : history.of_groups) group.options = of_recipe(std::move(group.options));
  return history;
}

std::string Checkpoint::difference_from(const CheckpointHeader& now, std::span<const MemberState> members) const {
  const size_t trials = now.search.trials.size();
  if (header_.rows != now.rows)
    return fmt::format("the data had {} rows, with any held-out tables, and now has {}", header_.rows, now.rows);
  if (const bool had_groups = header_.options.contains("per"); had_groups != now.options.contains("per"))
    return had_groups ? "it had ⟦per⟧, which is not given now" : "it had no ⟦per⟧";
  if (trials == 0 && !header_.search.trials.empty() && !header_.options.contains("vary"))
    return "the recipe was mixing settings of its own, and now ⟦members⟧ or a setting of the members is given";
  for (size_t member = 0; member < std::min(now.members, header_.members); ++member) {
    const double was = states_[member].planned_epochs;
    const int is = members[member].settings->epochs;
    if (is < was || (is > was && (trials > 0 || !members[member].settings->can_be_extended()))) {
      return fmt::format(
          "⟦epochs⟧ was {}, and is now {}. Epochs can be added only in `train`, with ⟦schedule=constant⟧ (or step and "
          "⟦decay_every⟧) and ⟦dropout_fade=0⟧",
          was, is);
    }
  }
  // A patience as long as the run never ends it, so it may grow with the epochs.
  Spelling options = now.options;
  if (const Spelling was = options_with_epochs(); never_runs_out(was) && never_runs_out(options))
    options["patience"] = was.at("patience");
  if (std::string difference = first_difference(to_match(header_.options), to_match(options)); !difference.empty())
    return difference;
  const auto code_in = [](const Spelling& all) { return all.contains(kCodeOption) ? all.at(kCodeOption) : ""; };
  if (code_in(header_.options) != code_in(now.options)) return "the code of its ⟦network⟧ or its ⟦loss⟧ has changed";
  if (header_.checksum != now.checksum)
    return "the table, a held-out one or the ⟦init⟧ model has other names or values";
  if (header_.search.trials.size() != trials)
    return fmt::format("it had {} trials, and now has {}", header_.search.trials.size(), trials);
  if (now.members < header_.members || (trials > 0 && now.members != header_.members))
    return fmt::format("it had {} members, and now has {}", header_.members, now.members);
  return "";
}

void Checkpoint::require_same_run(const CheckpointHeader& now, std::span<const MemberState> members) const {
  if (const std::string difference = difference_from(now, members); !difference.empty()) {
    refuse("{} is the checkpoint of another job: {}. To start again, name another ⟦checkpoint⟧.", path_.string(),
           difference);
  }
}

size_t Checkpoint::original_of_next() const {
  const double original = states_[next_].refit_of - 1;
  if (!(original >= 0 && original < static_cast<double>(header_.members)))
    refuse("{} is damaged: a refit is of no member. Remove it to start again.", path_.string());
  return static_cast<size_t>(original);
}

void Checkpoint::read_next(MemberState& member, size_t parameters) {
  restore(member, parameters, states_[next_++]);
  for_each_vector(member, [&](std::span<float> values) {
    if (file_) file_->read("vectors", std::exchange(next_float_, next_float_ + values.size()), values);
    world().copy_from(0, values);
  });
  if (!member.curve.is_sound())
    refuse("{} is damaged: a learning curve is impossible. Remove it to start again.", path_.string());
}

}  // namespace manyfit
