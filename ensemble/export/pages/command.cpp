#include "ensemble/export/pages/command.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/options.hpp>

#include "ensemble/options/operations.hpp"
#include "ensemble/options/option_text.hpp"

namespace manyfit::pages {
namespace {

using detail::flag_of;
using detail::quoted_for_shell;

/// Words that are quoted already, each an operand or a flag with its value.
using Command = std::vector<std::string>;

constexpr const char* kResult = "reproduced.safetensors";

std::string flag_with(std::string_view flag, std::string_view value) {
  return fmt::format("{}{}{}", quoted_for_shell(flag), value.starts_with('-') ? '=' : ' ', quoted_for_shell(value));
}

/// They are spelled with a space between them, which their values may have too.
void add_varied(std::string_view all, Command& command) {
  while (!all.empty()) {
    const size_t next = all.find('=', all.find('=') + 1);
    const size_t end = next == std::string_view::npos ? all.size() : std::min(all.rfind(' ', next), all.size());
    command.push_back(flag_with("--vary", all.substr(0, end)));
    all.remove_prefix(std::min(end + 1, all.size()));
  }
}

/// The flags of the source. `merge` has none for the labels of held-out arrays.
void add_reading(const Model& model, Command& command, bool for_merge = false) {
  const std::vector<std::string>& words = model.source;
  for (size_t i = data_files_of(model).size(); i < words.size(); ++i) {
    const std::string& flag = words[i];
    const bool alone = flag.ends_with("header") || i + 1 == words.size();
    const std::string both = alone ? quoted_for_shell(flag) : flag_with(flag, words[i + 1]);
    if (!for_merge || flag == "--labels" || !flag.ends_with("-labels")) command.push_back(both);
    if (!alone) ++i;
  }
}

std::vector<std::string> files_or_stand_in(const Model& model) {
  std::vector<std::string> files = data_files_of(model);
  if (files.empty()) files.emplace_back(kUnsavedTable);
  return files;
}

Command training(const Model& model, const char* verb, Spelling options, const std::string& out) {
  Command command{fmt::format("manyfit {}", verb)};
  std::ranges::transform(files_or_stand_in(model), std::back_inserter(command), quoted_for_shell);
  add_reading(model, command);
  if (model.source.empty())
    options.try_emplace("target", Options{.target = model.features.target_names()}.get("target"));
  if (!model.features.own_loss.name.empty()) options["loss"] = model.features.own_loss.name;
  if (model.engine == "stacked") options["engine"] = model.engine;
  for (const detail::OptionDescription& option : detail::describe_options()) {
    const auto given = options.find(option.name);
    if (given == options.end()) continue;
    if (option.name == "vary") {
      add_varied(given->second, command);
    } else if (option.value.empty()) {
      command.push_back(spell_switch(option.name, given->second));
    } else {
      command.push_back(flag_with(flag_of(option.name), given->second));
    }
  }
  command.push_back(flag_with("--out", out));
  return command;
}

/// The value of a list A/B/C that falls to this id.
std::string value_for(std::string_view list, int id) {
  const std::vector<std::string> values = split_by_member(list);
  return values[id % values.size()];
}

/// Consecutive members that one command makes.
struct CommandRun {
  Spelling options;
  int first_id;
  int members;

  bool makes(int id, const Settings& settings) const {
    return id - first_id == members && std::ranges::all_of(settings, [&](const auto& setting) {
             const auto given = options.find(setting.first);
             return given != options.end() && value_for(given->second, id) == to_string(setting.second);
           });
  }
};

/// One, unless the model was merged from runs with gaps between their ids or with other settings. It stops after
/// `most`.
std::vector<CommandRun> runs_of(const Model& model, size_t most) {
  std::vector<CommandRun> runs;
  // Every group has the same ids. The recipe gives each some settings of its own, which no flag must fix.
  for (const MemberState& member : model.members_of(model.members.front().group)) {
    Settings settings = model.settings[member.settings_index];
    if (!model.groups.empty())
      std::erase_if(settings, [&](const auto& own) { return !model.options.contains(own.first); });
    if (runs.empty() || !runs.back().makes(member.id, settings)) {
      if (runs.size() == most) break;
      CommandRun& run = runs.emplace_back(CommandRun{model.options, member.id, 0});
      if (!run.makes(member.id, settings)) {
        for (const auto& [name, value] : settings) run.options[name] = to_string(value);
      }
    }
    ++runs.back().members;
  }
  return runs;
}

Command training(const Model& model, CommandRun run, const std::string& out) {
  run.options["members"] = std::to_string(run.members);
  if (run.first_id > 0) run.options["first_id"] = std::to_string(run.first_id);
  return training(model, "train", std::move(run.options), out);
}

void write(const Command& command, std::vector<std::string>& lines) {
  constexpr size_t kWidth = 96;
  lines.push_back(command.front());
  for (size_t i = 1; i < command.size(); ++i) {
    if (lines.back().size() + command[i].size() > kWidth) {
      lines.back() += R"( \)";
      lines.emplace_back(" ");
    }
    lines.back().append(" ").append(command[i]);
  }
}

void write_runs(const Model& model, Reproduction& reproduction) {
  constexpr size_t kMostRuns = 16;
  const std::vector<CommandRun> runs = runs_of(model, kMostRuns + 1);
  if (runs.size() == 1) return write(training(model, runs.front(), kResult), reproduction.lines);
  if (runs.size() > kMostRuns) {
    reproduction.remarks += " The model was merged from too many unlike runs to list, and this is the first.";
    return write(training(model, runs.front(), kResult), reproduction.lines);
  }
  Command merging{"manyfit merge"};
  for (const CommandRun& run : runs) {
    merging.push_back(fmt::format("reproduced-{}.safetensors", run.first_id));
    write(training(model, run, merging.back()), reproduction.lines);
  }
  if (!model.evaluations.empty()) {
    for (const std::string& file : files_or_stand_in(model)) merging.push_back(flag_with("--data", file));
    add_reading(model, merging, true);
  }
  merging.push_back(flag_with("--out", kResult));
  write(merging, reproduction.lines);
}

bool has_python_code(const Model& model) {
  return !model.features.own_loss.name.empty() || std::ranges::any_of(model.settings, [](const Settings& own) {
    return own.contains("network") && to_string(own.at("network")).starts_with('<');
  });
}

/// Trials that a study was given have no rule, but the best one's settings are known.
void write_best_trial(const Model& model, Reproduction& reproduction) {
  const TrialRecord& best = model.leaderboard.trials.front();
  const auto first = std::ranges::find(model.members, best.first_id, &MemberState::id);
  CommandRun run{model.options, best.first_id, best.members};
  for (const auto& [name, value] : model.settings[first == model.members.end() ? 0 : first->settings_index])
    run.options[name] = to_string(value);
  write(training(model, run, kResult), reproduction.lines);
  reproduction.remarks += " A program proposed the trials, so this trains only the best of them.";
}

}  // namespace

std::vector<std::string> data_files_of(const Model& model) {
  return {model.source.begin(),
          std::ranges::find_if(model.source, [](const std::string& word) { return word.starts_with("--"); })};
}

Reproduction reproduction_of(const Model& model) {
  Reproduction reproduction;
  std::string& remarks = reproduction.remarks;
  remarks = model.source.empty()
                ? fmt::format(
                      "The model does not name its table, so save that first, with its targets, as {}. Held-out "
                      "tables and row sets that were in memory need flags of their own.",
                      kUnsavedTable)
                : "Run it in the folder where the model was trained.";
  if (std::ranges::count(data_files_of(model), "-") > 0) remarks += " It reads the table from standard input.";
  if (model.leaderboard.trials.empty()) {
    write_runs(model, reproduction);
  } else if (model.leaderboard.search == "study") {
    write_best_trial(model, reproduction);
  } else if (model.leaderboard.search == kRecipeSearch) {
    write(training(model, "train", model.sweep_options, kResult), reproduction.lines);
    remarks +=
        model.sweep_options.contains("time_budget") ? " How many trials fit the time depends on the machine." : "";
  } else {
    write(training(model, "sweep", model.sweep_options, kResult), reproduction.lines);
  }
  if (has_python_code(model)) {
    remarks +=
        " A name in angle brackets stands for code in Python, which the command cannot take: give that and the "
        "other flags as keywords of manyfit.train or manyfit.sweep.";
  }
  remarks += model.complete ? " With the fused CPU engine, the usual precision and the same kind of processor, the "
                              "weights are the same to the bit."
                            : " Training was cut short, and this runs to the end.";
  return reproduction;
}

}  // namespace manyfit::pages
