#include <algorithm>

#include <fmt/ranges.h>

#include <manyfit/detail/array_columns.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/detail/layers.hpp>
#include <manyfit/ensemble.hpp>
#include <manyfit/error.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/output/console.hpp"
#include "cli/output/groups.hpp"
#include "cli/output/leaderboard.hpp"
#include "cli/output/reports.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

constexpr size_t kMembersShown = 8;

/// Pixels or steps take one line, with the range of them all.
std::vector<ColumnRecord> in_brief(std::vector<ColumnRecord> columns, const auto& is_input) {
  constexpr size_t kMostListed = 20;
  std::vector<ColumnRecord> inputs;
  std::ranges::copy_if(columns, std::back_inserter(inputs), is_input);
  if (inputs.size() <= kMostListed) return columns;
  if (std::ranges::any_of(inputs, [](const ColumnRecord& own) { return own.summary.type != ColumnType::number; }))
    return columns;

  ColumnSummary all{inputs.front().summary.name + " to " + inputs.back().summary.name};
  all.min = inputs.front().summary.min;
  for (const auto& [own, role] : inputs) {
    all.missing += own.missing;
    all.mean = all.mean.value_or(0) + own.mean.value_or(0) / static_cast<double>(inputs.size());
    all.min = std::min(all.min, own.min);
    all.max = std::max(all.max, own.max);
  }
  std::erase_if(columns, is_input);
  columns.insert(columns.begin(), {all, inputs.front().role});
  return columns;
}

void inspect_model(const Ensemble& model, const Arguments& arguments) {
  if (arguments.is_on("json")) return print(model.to_json() + "\n");
  print(counted(model.members(), "member") + ", trained on " + counted(model.rows(), "row") + ".\n\n");
  print(describe_model(model) + "\n" + describe_settings(model) + "\n" + describe_layers(model));
  const auto is_input = [](const ColumnRecord& column) { return column.role == "feature" && column.summary.mean; };
  const bool has_network = !detail::layers_of(model).empty();
  print(describe_columns(has_network ? in_brief(model.columns(), is_input) : model.columns()) + "\n");
  print(describe_members(model, arguments.is_on("per_member") ? model.members() : kMembersShown));
  print(describe_leaderboard(model.leaderboard(), arguments.is_on("per_member")) + describe_training_scores(model));
  print(describe_training_of_groups(model, arguments.is_on("per_member")));
}

void inspect_table(const Table& table, const Arguments& arguments) {
  if (arguments.is_on("json")) return print(detail::inspect_json(table) + "\n");
  std::vector<ColumnRecord> columns;
  for (ColumnSummary& column : table.summary()) columns.push_back({std::move(column), ""});
  const std::vector<int64_t> shape = detail::row_shape(table);
  const std::vector<std::string> labels = detail::default_targets(table);
  const auto is_input = [&](const ColumnRecord& column) {
    return column.summary.mean && std::ranges::count(labels, column.summary.name) == 0;
  };
  print(counted(table.rows(), "row") + (shape.empty() ? "" : fmt::format(" of the shape {}", fmt::join(shape, " x "))) +
        ", " + counted(table.columns(), "column") + ".\n\n");
  print(describe_columns(shape.empty() ? columns : in_brief(columns, is_input)));
  if (!table.guesses().empty()) print("\nGuesses:\n");
  for (const Guess& guess : table.guesses()) print("  " + describe_guess(guess) + "\n");
}

void run_inspect(const Arguments& arguments) {
  const auto files = arguments.all("data");
  // Looking into a pipe would take its first bytes away from the reader.
  const bool is_model = std::filesystem::is_regular_file(files.front()) && detail::is_model_file(files.front());
  if (!is_model) return inspect_table(read_data(arguments), arguments);
  if (files.size() > 1) throw InputError("inspect takes one model at a time, and '" + files.front() + "' is one.");
  inspect_model(load(files.front()), arguments);
}

}  // namespace

Command inspect_command() {
  Operand file = data_operand();
  file.help = "A model file, or data as 'manyfit train' takes it";
  const Flags own{
      {"per_member", "Output", "", "List all of a model's members, trials and groups, not only the first few"}};
  return {.name = "inspect",
          .summary = "Show what a model holds, or how a table is read and what was guessed",
          .operands = {file},
          .flags = concatenate(
              {own, output_flags(), option_flags({"ignore", "categorical"}), labels_flags(), reading_flags()}),
          .examples = {{"Each column's type, and every guess", "houses.csv"},
                       {"Try an override before training", "houses.csv --categorical postcode --missing -999"},
                       {"Settings, columns, members and scores", "houses.safetensors"}},
          .run = run_inspect};
}

}  // namespace manyfit::cli
