#include "cli/output/groups.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

constexpr size_t kGroupsShown = 10;

struct GroupLine {
  GroupScores scores;
  std::string scored_on{};
};

using MetricColumn = std::pair<const char*, std::optional<double> Metrics::*>;

/// Those that some group has.
std::vector<MetricColumn> metric_columns(const std::vector<GroupLine>& lines) {
  std::vector<MetricColumn> columns{
      {"rmse", &Metrics::rmse},         {"mae", &Metrics::mae},           {"r2", &Metrics::r2},
      {"pinball", &Metrics::pinball},   {"deviance", &Metrics::deviance}, {"accuracy", &Metrics::accuracy},
      {"log_loss", &Metrics::log_loss}, {"auc", &Metrics::auc},           {"coverage", &Metrics::coverage}};
  std::erase_if(columns, [&](const MetricColumn& column) {
    return std::ranges::none_of(
        lines, [&](const GroupLine& line) { return (line.scores.metrics.*column.second).has_value(); });
  });
  return columns;
}

/// By figures that do not depend on a group's scale. Scores of training rows say little, and come after the others.
double badness(const GroupLine& line) {
  const Metrics& metrics = line.scores.metrics;
  if (line.scored_on == "train" || !(metrics.log_loss || metrics.r2)) return -INFINITY;
  const double value = metrics.log_loss ? *metrics.log_loss : -metrics.r2.value_or(0);
  return std::isnan(value) ? INFINITY : value;
}

std::string table_of_groups(std::vector<GroupLine> lines, bool all, std::string_view command) {
  if (lines.empty()) return "";
  const std::vector<MetricColumn> columns = metric_columns(lines);
  const size_t count = lines.size();
  std::string title = "By group";
  if (!all && count > kGroupsShown) {
    std::ranges::stable_sort(lines, std::greater(), badness);
    lines.resize(kGroupsShown);
    title =
        fmt::format("The {} worst groups, by {}", kGroupsShown, lines[0].scores.metrics.log_loss ? "log_loss" : "r2");
  }

  Grid grid("l" + std::string(columns.size() + 1, 'r') + "l");
  std::vector<std::string> cells{"  group", "rows"};
  for (const auto& [name, field] : columns) cells.emplace_back(name);
  if (!lines.front().scored_on.empty()) cells.emplace_back("scored on");
  grid.add(cells);
  for (const auto& [scores, scored_on] : lines) {
    cells = {"  " + scores.name, std::to_string(scores.rows)};
    for (const auto& [name, field] : columns) cells.push_back(figure(scores.metrics.*field));
    cells.push_back(scored_on == "train" ? "train, which flatters" : scored_on);
    grid.add(cells);
  }
  std::string text = "\n" + title + ":\n" + grid.text();
  if (lines.size() == count) return text;
  return text + fmt::format("  and {} more, which {} lists\n", count - lines.size(), command);
}

}  // namespace

std::string describe_groups(const Ensemble& model) {
  const std::vector<GroupRecord> groups = model.groups();
  if (groups.empty()) return "";
  const auto [smallest, largest] = std::ranges::minmax(groups, {}, &GroupRecord::rows);
  const auto without = std::ranges::count(groups, 0, &GroupRecord::members);
  return fmt::format("{} of {}, with {}{}{}", counted(groups.size(), "value"), model.options().get("per"),
                     smallest.rows == largest.rows ? "" : fmt::format("{} to ", smallest.rows),
                     counted(largest.rows, "row"), without == 0 ? "" : fmt::format("; {} without members", without));
}

std::string describe_training_of_groups(const Ensemble& model, bool all) {
  if (model.evaluations().empty()) return "";
  std::vector<GroupLine> lines;
  for (const GroupRecord& group : model.groups()) {
    GroupLine& line = lines.emplace_back(GroupLine{{group.name, group.rows}, group.members == 0 ? "no members" : "-"});
    for (const char* rows : {"train", "valid", "test"}) {
      if (group.metrics.contains(rows)) line = {{group.name, group.rows, group.metrics.at(rows)}, rows};
    }
  }
  return table_of_groups(std::move(lines), all, "'manyfit inspect MODEL --per-member'");
}

std::string describe_group_scores(const Evaluation& scores, bool all) {
  std::vector<GroupLine> lines;
  lines.reserve(scores.groups.size());
  for (const GroupScores& group : scores.groups) lines.push_back({group});
  return table_of_groups(std::move(lines), all, "--per-member");
}

}  // namespace manyfit::cli
