#include "ensemble/run/checkpoint.hpp"

#include <bit>
#include <utility>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/results_json.hpp"
#include "ensemble/tabular/recipe.hpp"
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

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const CheckpointHeader& header,
                      std::span<MemberState> members) {
  size_t floats = 0;
  for (MemberState& member : members)
    for_each_vector(member, [&](std::span<float> values) { floats += values.size(); });
  const Json json{{"format_version", kCheckpointVersion},
                  {"began_in_version", header.rules == Rules::version_1 ? 1 : kCheckpointVersion},
                  {"options", header.options},
                  {"rows", header.rows},
                  {"data_checksum", header.checksum},
                  {"members", header.members},
                  {"refits", members.size() - header.members},
                  {"stage", header.search.stage},
                  {"cut", header.search.cut},
                  {"search", Leaderboard{.trials = header.search.trials}}};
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
  Spelling kept = options_with_epochs();
  // Such a patience follows the epochs, which may grow, or differ between trials.
  if (never_runs_out(kept) || !kept.contains("epochs")) kept.erase("patience");
  if (header_.search.trials.empty()) kept["members"] = std::to_string(header_.members);
  if (!header_.search.trials.empty()) forget_plain_defaults(kept);
  std::erase_if(kept, [](const auto& option) { return !is_of_recipe(option.first); });
  return {.of_recipe = std::move(kept), .rules = header_.rules, .lacks_refit = !header_.options.contains("refit")};
}

std::string Checkpoint::difference_from(const CheckpointHeader& now, std::span<const MemberState> members) const {
  const size_t trials = now.search.trials.size();
  if (header_.rows != now.rows)
    return fmt::format("the data had {} rows, with any held-out tables, and now has {}", header_.rows, now.rows);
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
