#include "cli/output/reports.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <manyfit/detail/inspect.hpp>
#include <manyfit/detail/layers.hpp>

#include "cli/output/groups.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

constexpr size_t kNamesShown = 5;

std::vector<std::string> names_with_role(const std::vector<ColumnRecord>& columns, std::string_view role) {
  std::vector<std::string> names;
  for (const ColumnRecord& column : columns) {
    if (column.role == role) names.push_back(column.summary.name);
  }
  return names;
}

bool has_chosen_threshold(const Ensemble& model) {
  const Options options = model.options();
  return (options.per || !model.thresholds().empty()) &&
         (options.threshold == "f1" || options.threshold == "balanced_accuracy");
}

std::string task_of(const Ensemble& model) {
  const std::string targets = first_few(model.targets(), kNamesShown);
  if (model.task() == Task::regression) return targets + " (regression)";
  if (model.targets().size() > 1) return targets + " (two classes each)";
  const std::vector<std::string> classes = model.classes();
  return fmt::format("{} ({}: {})", targets, counted(classes.size(), "class", "classes"),
                     first_few(classes, kNamesShown));
}

/// "0.21 for the class yes, chosen for f1 on held-out rows"
std::string thresholds_of(const Ensemble& model) {
  const std::vector<std::string> targets = model.targets();
  std::vector<std::string> each;
  for (const double threshold : model.thresholds()) {
    const size_t target = each.size();
    each.push_back(targets.size() > 1 ? fmt::format("{} for {}", figure(threshold), targets[target])
                                      : fmt::format("{} for the class {}", figure(threshold), model.classes().back()));
  }
  if (each.empty()) each = {"each group's own (in inspect --json)"};
  return first_few(each, kNamesShown) +
         (has_chosen_threshold(model) ? ", chosen for " + *model.options().threshold + " on held-out rows" : "");
}

/// ", as 3 x 7 x 5", if a network takes the features on several axes.
std::string arrangement_of(const Ensemble& model) {
  for (const auto& [network, layers] : detail::layers_of(model)) {
    if (layers.front().shape.size() > 1) return fmt::format(", as {}", fmt::join(layers.front().shape, " x "));
  }
  return "";
}

bool never_began(const MemberRecord& member) {
  return member.status == Status::stopped && member.share == 0 && !member.train_loss && !member.valid_loss;
}

bool any_refitted(const Ensemble& model) {
  for (size_t i = 0; i < model.members(); ++i) {
    if (model.member(i).refitted) return true;
  }
  return false;
}

/// "60 finished, 4 stopped early, after 31 to 100 epochs"
std::string fates_of(const Ensemble& model) {
  std::map<Status, size_t> counts;
  std::vector<int> epochs;
  for (size_t i = 0; i < model.members(); ++i) {
    const MemberRecord member = model.member(i);
    if (never_began(member)) continue;
    ++counts[member.status];
    epochs.push_back(member.epochs);
  }
  std::string text;
  for (const auto& [status, count] : counts) {
    text += fmt::format("{} {}{}, ", count, to_string(status), status == Status::stopped ? " early" : "");
  }
  const auto [fewest, most] = std::ranges::minmax(epochs);
  return text + "after " + (fewest == most ? "" : fmt::format("{} to ", fewest)) + counted(most, "epoch") +
         (epochs.size() < model.members() ? fmt::format("; {} never began", model.members() - epochs.size()) : "");
}

std::string moment(double seconds, bool as_time_of_day) {
  const auto time = static_cast<std::time_t>(seconds);
  std::tm parts{};
  if (gmtime_r(&time, &parts) == nullptr) return "-";
  if (as_time_of_day) return fmt::format("{:02}:{:02}", parts.tm_hour, parts.tm_min);
  return fmt::format("{:04}-{:02}-{:02}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
}

std::string values_of(const ColumnSummary& column) {
  if (column.distinct) return fmt::format("{} distinct", *column.distinct);
  if (!column.min || !column.max) return "";
  if (column.type == ColumnType::date) {
    const bool are_times = *column.min >= 0 && *column.max <= 24 * 3600;  // times alone lie on the first day
    return moment(*column.min, are_times) + " to " + moment(*column.max, are_times);
  }
  return fmt::format("{} to {}, mean {}", figure(column.min), figure(column.max), figure(column.mean));
}

std::optional<double> metric_named(const Metrics& metrics, std::string_view wanted) {
  for (const auto& [name, value] : metrics.named()) {
    if (name == wanted) return value;
  }
  return {};
}

std::string describe_baselines(const Ensemble& model) {
  const std::optional<Baselines> baselines = model.baselines();
  if (!baselines) return "";
  const Metrics& ensemble = model.evaluations().at(baselines->scored_on).metrics;
  const Metrics linear = baselines->linear.value_or(Metrics());
  // A threshold that is chosen for another metric gives accuracy away.
  const std::string of_labels = has_chosen_threshold(model) ? *model.options().threshold : "accuracy";
  Grid grid("lrrr");
  grid.add({"Against baselines", "ensemble", "linear", "constant"});
  for (const auto& [name, value] : ensemble.named()) {
    const bool is_shown = name == baselines->metric || name == "r2" || name == of_labels ||
                          ((name == "auc" || name == "average_precision") && metric_named(linear, name));
    if (is_shown)
      grid.add({"  " + name, figure(value), figure(metric_named(linear, name)),
                figure(metric_named(baselines->constant, name))});
  }
  std::string text = "\n" + grid.text();
  for (const std::string& sentence : {baselines->verdict, baselines->linear_note}) {
    if (!sentence.empty()) text += "  " + printable(sentence) + "\n";
  }
  return text;
}

}  // namespace

size_t members_begun(const Ensemble& model) {
  size_t count = 0;
  for (size_t i = 0; i < model.members(); ++i) count += never_began(model.member(i)) ? 0 : 1;
  return count;
}

std::string describe_model(const Ensemble& model) {
  const std::vector<ColumnRecord> columns = model.columns();
  const std::vector<std::string> ignored = names_with_role(columns, "ignored");
  Grid grid("ll");
  grid.add({"target", task_of(model)});
  if (model.options().log_target) grid.add({"predicts", "the median, not the mean, since it learned the logarithm"});
  if (!model.thresholds().empty() || has_chosen_threshold(model)) grid.add({"threshold", thresholds_of(model)});
  if (!detail::id_of(model).empty()) grid.add({"id", detail::id_of(model)});
  grid.add({"features", counted(names_with_role(columns, "feature").size(), "column") + arrangement_of(model) +
                            (ignored.empty() ? "" : "; left out: " + first_few(ignored, kNamesShown))});
  for (size_t count = 0; const auto& [network, layers] : detail::layers_of(model)) {
    if (++count <= kNamesShown) grid.add({count == 1 ? "network" : "", network});
    if (count == kNamesShown + 1)
      grid.add({"", fmt::format("and {} more", detail::layers_of(model).size() - kNamesShown)});
  }
  if (const std::string groups = describe_groups(model); !groups.empty()) grid.add({"groups", groups});
  grid.add({"members", fates_of(model)});
  if (const Leaderboard& tried = model.leaderboard(); tried.search == "recipe") {
    const auto kept = std::ranges::count_if(tried.trials, [](const TrialRecord& trial) { return trial.share > 0; });
    grid.add({"mix", fmt::format("{} of the recipe's {} trials, which inspect lists", kept, tried.trials.size())});
  }
  grid.add({"engine", model.engine() + " on " + join(model.devices(), ", ")});
  if (!model.engine_reason().empty()) grid.add({"", model.engine_reason()});
  return grid.text();
}

std::string describe_settings(const Ensemble& model) {
  std::map<std::string, std::vector<std::string>> values;
  for (size_t i = 0; i < model.members(); ++i) {
    for (const auto& [name, setting] : model.member(i).settings) {
      std::vector<std::string>& seen = values[name];
      if (seen.size() > kNamesShown) continue;
      const std::string value = to_string(setting);
      if (std::ranges::find(seen, value) == seen.end()) seen.push_back(value);
    }
  }
  Grid grid("ll");
  grid.add({"recipe", model.recipe()});
  grid.add({"loss", model.loss()});
  if (model.task() == Task::classification && !model.options().per)
    grid.add({"temperature", figure(model.temperature())});
  for (auto& [name, seen] : values) {
    if (name == "network" && seen.size() == 1) continue;  // describe_model has it
    if (seen.size() > kNamesShown) seen.back() = "...";
    grid.add({name, join(seen, " / ")});
  }
  return grid.text();
}

std::string describe_layers(const Ensemble& model) {
  std::string text;
  for (const auto& [network, layers] : detail::layers_of(model)) {
    Grid grid("llr");
    grid.add({"layer", "output", "parameters"});
    uint64_t total = 0;
    for (const detail::LayerRecord& layer : layers) {
      grid.add({std::string(size_t{2} * layer.depth, ' ') + layer.text,
                fmt::format("{}", fmt::join(layer.shape, " x ")),
                layer.parameters > 0 ? std::to_string(layer.parameters) : "-"});
      total += layer.parameters;
    }
    grid.add({"in all", "", std::to_string(total)});
    text += grid.text() + "\n";
  }
  return text;
}

std::string describe_members(const Ensemble& model, size_t most) {
  const bool has_groups = model.options().per.has_value();
  Grid grid(has_groups ? "lrlrrrrr" : "rlrrrrr");
  const auto add = [&](std::vector<std::string> cells) {
    grid.add({cells.begin() + (has_groups ? 0 : 1), cells.end()});
  };
  add({"group", "member", "status", "epochs", "best_epoch", "train_loss", "valid_loss", "share"});
  for (size_t i = 0; i < std::min(most, model.members()); ++i) {
    const MemberRecord member = model.member(i);
    add({member.group.value_or(""), std::to_string(member.id), std::string(to_string(member.status)),
         std::to_string(member.epochs), figure(member.best_epoch), figure(member.train_loss), figure(member.valid_loss),
         figure(member.share)});
  }
  if (most >= model.members()) return grid.text();
  return grid.text() + fmt::format("and {} more, which --per-member lists\n", model.members() - most);
}

std::string describe_scores(const std::string& title, const Evaluation& scores) {
  Grid grid("lrrrrrr");
  const bool differ =
      std::ranges::any_of(scores.over_members, [](const auto& metric) { return metric.second.std > 0; });
  const auto add = [&](std::vector<std::string> cells, const std::vector<std::string>& spread) {
    if (differ) cells.insert(cells.end(), spread.begin(), spread.end());
    grid.add(std::move(cells));
  };
  add({"", "ensemble", "mean member"}, {"std", "min", "median", "max"});
  for (const auto& [name, value] : scores.metrics.named()) {
    const auto found = scores.over_members.find(name);
    if (found == scores.over_members.end()) {
      grid.add({"  " + name, figure(value)});
      continue;
    }
    const Distribution& members = found->second;
    add({"  " + name, figure(value), figure(members.mean)},
        {figure(members.std), figure(members.min), figure(members.median), figure(members.max)});
  }
  std::string text = title + ":\n" + grid.text();
  if (scores.rows_left_out > 0)
    text +=
        fmt::format("  Not counted: {}, of groups that have no such scores.\n", counted(scores.rows_left_out, "row"));
  if (!scores.interval) return text;
  return fmt::format("{}  Coverage aims at {}, {}.\n", text, *scores.interval,
                     scores.exact_coverage ? "with an exact guarantee" : "and is approximate");
}

std::string describe_sizes(const Evaluation& scores) {
  if (scores.by_size.size() < 2) return "";
  const std::string metric = scores.metrics.rmse ? "rmse" : "log_loss";
  std::vector<std::string> sizes{"By members"};
  std::vector<std::string> errors{"  " + metric};
  for (const auto& [size, metrics] : scores.by_size) {
    sizes.push_back(std::to_string(size));
    errors.push_back(figure(metric_named(metrics, metric)));
  }
  Grid grid(std::string(sizes.size(), 'r').replace(0, 1, 1, 'l'));
  grid.add(sizes);
  grid.add(errors);
  return "\n" + grid.text();
}

std::string describe_member_scores(const Evaluation& scores) {
  const auto metrics = scores.mean_member.named();
  Grid grid(std::string(1 + metrics.size(), 'r'));
  std::vector<std::string> heading{"member"};
  for (const auto& metric : metrics) heading.push_back(metric.first);
  grid.add(heading);
  for (const auto& [id, own] : scores.members) {
    std::vector<std::string> row{std::to_string(id)};
    for (const auto& metric : metrics) row.push_back(figure(metric_named(own, metric.first)));
    grid.add(row);
  }
  return grid.text();
}

std::string describe_training_scores(const Ensemble& model) {
  constexpr std::array kKinds{std::pair{"train", "training row"}, std::pair{"valid", "validation row"},
                              std::pair{"test", "test row"}};
  std::string text;
  std::string sizes;
  for (const auto& [key, noun] : kKinds) {
    const auto found = model.evaluations().find(key);
    if (found == model.evaluations().end()) continue;
    const Evaluation& scores = found->second;
    text += "\n" + describe_scores("On " + counted(scores.rows, noun), scores);
    if (scores.used_for_selection) {
      text += "  These rows were used for selecting, which flatters the scores.\n";
      if (!model.evaluations().contains("test")) text += "  --test sets rows aside for untouched ones.\n";
    }
    if (found->first == "valid" && has_chosen_threshold(model))
      text += "  Each tenth of these rows got its classes from a threshold that the others chose.\n";
    if (found->first == "valid" && any_refitted(model))
      text += "  These scores are from before the members were refitted, with these rows too.\n";
    // The most honest rows come last. More members always fit the training rows better, which says nothing.
    if (found->first != "train" && model.leaderboard().trials.size() <= 1) sizes = describe_sizes(scores);
  }
  return text + describe_baselines(model) + sizes;
}

std::string describe_columns(const std::vector<ColumnRecord>& columns) {
  const bool with_roles = !columns.empty() && !columns.front().role.empty();
  Grid grid(with_roles ? "lllrl" : "llrl");
  const auto add = [&](std::vector<std::string> cells) {
    if (!with_roles) cells.erase(cells.begin() + 1);
    grid.add(std::move(cells));
  };
  add({"column", "role", "type", "missing", "values"});
  for (const auto& [column, role] : columns) {
    add({column.name, role, std::string(to_string(column.type)), std::to_string(column.missing), values_of(column)});
  }
  return grid.text();
}

std::string describe_guess(const Guess& guess) {
  return printable((guess.column.empty() ? "" : "column '" + guess.column + "': ") + guess.text +
                   (guess.flag.empty() ? "" : " (" + guess.flag + " overrides)"));
}

}  // namespace manyfit::cli
