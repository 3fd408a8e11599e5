// How good the ensemble is: against its members, against a constant, and by its size.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include <fmt/format.h>

#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/plot.hpp"
#include "ensemble/export/pages/text.hpp"

namespace manyfit::pages {
namespace {

const MetricField& metric_called(std::string_view wanted) {
  return *std::ranges::find(kMetricFields, wanted, &MetricField::name);
}

/// Accuracy is the easiest to read, but says nothing where one class has nearly all rows.
const MetricField& headline_metric(const Features& features, const Baselines& baselines) {
  constexpr double kNearlyAll = 0.8;
  if (features.threshold.chooses()) return metric_called(name_of(features.threshold.metric));
  return baselines.constant.accuracy.value_or(1) < kNearlyAll ? metric_called("accuracy") : error_metric(features);
}

std::string baseline_of(const Features& features) {
  if (features.task == Task::classification) return "the classes' frequencies";
  if (features.objective.link() == Link::quantiles) return "always the same quantiles";
  if (traits_of(features.objective.loss).aim == Aim::median) return "always the median";
  if (features.log_target()) return "always the geometric mean";
  return features.objective.offset ? "always the mean rate" : "always the mean";
}

bool is_out_of_bag(const Model& model) {
  const auto valid = model.options.find("valid");
  return model.options.contains("bootstrap") && model.folds <= 1 &&
         (valid == model.options.end() || valid->second == "0");
}

size_t members_for_a_row(const Model& model) {
  return predicting_members(model) / std::max<size_t>(model.predicting_groups().size(), 1);
}

/// About how many members are mixed for each of these rows: only those that did not train on it.
double judges_of(const Model& model, const std::string& key) {
  const auto members = static_cast<double>(members_for_a_row(model));
  if (key != "valid") return members;
  if (is_out_of_bag(model)) return std::ceil(members * std::exp(-1));
  const auto repeats = model.options.find("repeats");
  const double deals =
      repeats == model.options.end() ? 1 : static_cast<double>(std::strtol(repeats->second.c_str(), nullptr, 10));
  return std::clamp(std::round(members * deals / std::max(1U, model.folds)), 1.0, members);
}

bool chose_epochs(const Model& model) {
  return std::ranges::any_of(model.members, [](const MemberState& own) { return own.best_epoch.has_value(); });
}

Html cautions_about(const Model& model, const std::string& key) {
  if (key == "train") {
    return caution(
        "The members were trained on these rows, which flatters every score on this page. "
        "<code>--test 0.2</code> or <code>--folds 5</code> holds rows out.");
  }
  Html text;
  if (model.evaluations.at(key).used_for_selection) {
    text += {"These rows were also used for selecting {}, which flatters the score. ",
             model.leaderboard.trials.empty() ? "each member's best epoch" : "trials and members"};
  } else if (key == "valid" && chose_epochs(model)) {
    text +=
        "These rows were also used for selecting each member's best epoch, so each half of them is scored at the epoch "
        "that the other half chose. ";
  }
  if (key == "valid" && model.features.threshold.chooses() && !model.thresholds.empty())
    text += "Each tenth of the rows got its classes from a threshold that the others chose. ";
  if (key == "valid" && std::ranges::any_of(model.members, &MemberState::refitted))
    text += "The scores are from before the members were refitted, with these rows too. ";
  if (const size_t rows = model.evaluations.at(key).rows_left_out; rows > 0)
    text += {"Not counted: {}, of groups that have no such scores. ", in_words(rows, "row")};
  const double judges = judges_of(model, key);
  if (const auto members = static_cast<double>(members_for_a_row(model)); judges < members) {
    text +=
        {"Each row is predicted only by members that did not train on it, {}{} of the {}, and all together usually do "
         "better. ",
         judges > 1 ? "about " : "", whole(judges), whole(members)};
  }
  if (text.empty()) return {};
  return caution({"{}<code>--test 0.2</code> scores the whole ensemble on untouched rows.", text});
}

std::string shown(const MetricField& metric, std::optional<double> value) {
  return metric.value == &Metrics::accuracy && value ? fmt::format("{:.1f}%", 100 * *value) : figure(value);
}

/// "12% lower than", "3.1 points higher than".
std::string against(const MetricField& metric, double own, double other) {
  const bool in_points = metric.value == &Metrics::accuracy;
  const double gap = std::abs(in_points ? own - other : own / other - 1);
  if (own == other || gap < 0.0005) return "the same as";
  const char* side = own < other ? "lower" : "higher";
  if (!std::isfinite(gap)) return fmt::format("{} than", side);
  return fmt::format("{} {} than", in_points ? fmt::format("{:.1f} points", 100 * gap) : percent(gap), side);
}

/// Marked at round sizes that leave room for the largest.
Axis axis_of_sizes(double largest) {
  Axis axis(1, largest, Axis::Spacing::logarithmic);
  const int factor = largest > 256 ? 10 : largest > 64 ? 4 : 2;
  std::vector<Axis::Tick> ticks;
  for (int64_t size = 1; axis.place(size) < 0.84; size *= factor)
    ticks.push_back({static_cast<double>(size), whole(size)});
  ticks.push_back({largest, whole(largest)});
  axis.set_ticks(std::move(ticks));
  return axis;
}

Html table_of_metrics(const Model& model, const std::string& key) {
  const Evaluation& scores = model.evaluations.at(key);
  const bool mixes = judges_of(model, key) > 1;
  const bool has_baseline = key == model.diagnostics->scored_on;
  std::vector<Html> headings{"Metric", "Ensemble"};
  if (mixes) headings.emplace_back("Single member");
  const std::optional<Metrics> linear = has_baseline ? model.diagnostics->linear.metrics : std::nullopt;
  if (linear) headings.emplace_back("Linear");
  if (has_baseline) headings.emplace_back("Constant");
  HtmlTable table(headings);
  for (const auto& [metric, value] : scores.metrics.named()) {
    std::vector<Html> cells{{"{} <small>{}</small>", metric, metric_called(metric).meaning},
                            {"<b>{}</b>", figure(value)}};
    const auto members = scores.over_members.find(metric);
    if (mixes && members == scores.over_members.end()) {
      cells.push_back(cell(figure({})));
    } else if (mixes) {
      cells.emplace_back("{} <small>± {}</small>", figure(members->second.mean), figure(members->second.std, 2));
    }
    if (linear) cells.push_back(cell(figure(*linear.*metric_called(metric).value)));
    if (has_baseline) cells.push_back(cell(figure(model.diagnostics->baseline.*metric_called(metric).value)));
    table.add(cells);
  }
  Html html = table.html();
  if (scores.interval) {
    html += {R"(<p class="note">The conformal coverage aims at {}, {}.</p>)", percent(scores.interval),
             scores.exact_coverage ? "with an exact guarantee" : "and is approximate"};
  }
  return html;
}

}  // namespace

size_t predicting_members(const Model& model) {
  return std::ranges::count_if(model.members, [](const MemberState& member) { return member.share > 0; });
}

std::string rows_of(const Model& model, const std::string& key) {
  return in_words(model.evaluations.at(key).rows, key == "test"    ? "test row"
                                                  : key == "valid" ? "validation row"
                                                                   : "training row");
}

Html headline_card(const Model& model) {
  const std::string& key = model.diagnostics->scored_on;
  const Evaluation& scores = model.evaluations.at(key);
  const Features& features = model.features;
  const Baselines baselines = *model.baselines();
  const MetricField& metric = headline_metric(features, baselines);
  const std::optional<double> own = scores.metrics.*metric.value;
  const std::optional<double> member = judges_of(model, key) > 1 ? scores.mean_member.*metric.value : std::nullopt;
  const std::optional<double> baseline = baselines.constant.*metric.value;
  const std::optional<double> linear = baselines.linear.value_or(Metrics()).*metric.value;

  Html verdict;
  if (own && member) verdict += {"That is {} a single member's. ", against(metric, *own, *member)};
  if (baselines.beaten) verdict += cell(baselines.verdict);
  Html cautions = baselines.beaten || baselines.verdict.empty() ? Html() : caution(cell(baselines.verdict));
  cautions += cautions_about(model, key);

  const double longest = metric.higher_is_better() ? 1 : std::max({own, member, linear, baseline}).value_or(1);
  Html bars;
  const auto add_bar = [&](const std::string& label, std::optional<double> value, const char* ink) {
    if (!value) return;
    bars += {R"(<div class="bar"><span>{}</span><b>{}</b></div><div class="fill {}" style="width:{}%"></div>)", label,
             shown(metric, value), ink,
             fmt::format("{:.1f}", longest > 0 ? std::clamp(100 * *value / longest, 0.0, 100.0) : 0)};
  };
  add_bar(member ? "Ensemble" : members_for_a_row(model) > 1 ? "Held-out members" : "The one member", own, "main");
  add_bar("A single member, on average", member, "faint");
  add_bar(model.groups.empty() ? "A linear model" : "A linear model for each group", linear, "faint");
  add_bar("A constant: " + baseline_of(features) + (model.groups.empty() ? "" : " of the group"), baseline, "faint");

  const char* history = key == "test" ? ", which were used neither for training nor for selecting"
                        : key == "valid" && !scores.used_for_selection && !chose_epochs(model)
                            ? ", which were not used for selecting"
                            : "";
  return card("Score",
              {R"(<div class="pair"><div><p class="headline">{} <small>{}</small></p><p>On {}{}. {}{}</p></div>
<div>{}<p class="note">{}: {}; {} is better. {}</p></div></div>{})",
               shown(metric, own), metric.name, rows_of(model, key), history,
               features.targets.size() > 1 ? "It is the mean over the targets. " : "", verdict, bars, metric.name,
               metric.meaning, metric.higher_is_better() ? "higher" : "lower", baselines.linear_note, cautions},
              true);
}

Html size_card(const Model& model) {
  const std::string& key = model.diagnostics->scored_on;
  const Evaluation& scores = model.evaluations.at(key);
  const MetricField& metric = error_metric(model.features);
  std::vector<Point> points;
  std::vector<double> errors;
  for (const auto& [size, metrics] : scores.by_size) {
    if (size < 1 || !(metrics.*metric.value)) continue;
    errors.push_back(*(metrics.*metric.value));
    points.push_back({static_cast<double>(size), errors.back()});
  }
  // Without smaller ensembles to go by, one member and all of them still make a line.
  const double judges = judges_of(model, key);
  if (const auto all = scores.metrics.*metric.value; all && !points.empty() && judges > points.back().x) {
    errors.push_back(*all);
    points.push_back({judges, *all});
  }
  const Html title = "Error by ensemble size";
  if (points.size() < 2) {
    const Html why = members_for_a_row(model) > 1
                         ? Html(
                               "Each row was held out from only one member, so there is no mix to score. "
                               "<code>--test 0.2</code> gives rows that all members can be scored on.")
                         : Html("Only one member predicts, so there is no mix to score.");
    return card(title, {R"(<p class="note">{}</p>)", why}, true);
  }

  Plot plot(axis_of_sizes(points.back().x), "members", Axis::around(errors, INFINITY), cell(metric.name));
  const bool has_gap = points.size() == 2 && points.back().x > 3;
  plot.line(points, has_gap ? Ink::guide : Ink::main);
  plot.dots(points, Ink::main);
  const char* reading = has_gap
                            ? "Sizes in between are scored only for members with one shape and the same held-out rows."
                            : "Where the line is flat, more members would add little.";
  const auto leaves_some_out = [&](const Point& point) { return std::fmod(judges, point.x) != 0; };
  const char* caveat = std::ranges::any_of(points, leaves_some_out)
                           ? " A size that does not divide the members leaves the last ones out, so its point also "
                             "shows the luck of the others."
                           : "";
  return card(title, {R"({}<p class="note">The mean over separate ensembles of each size, on {}. {}{}</p>)",
                      plot.html("The error of ensembles of growing size"), rows_of(model, key), reading, caveat});
}

Html metrics_card(const Model& model) {
  const std::string& first = model.diagnostics->scored_on;
  Html body = table_of_metrics(model, first);
  if (first == "test" && model.evaluations.contains("valid")) {
    body += {"<h3>On {}{}</h3>{}", rows_of(model, "valid"),
             model.evaluations.at("valid").used_for_selection ? ", which were used for selecting" : "",
             table_of_metrics(model, "valid")};
  }
  return card({"All metrics, on {}", rows_of(model, first)}, body, true);
}

}  // namespace manyfit::pages
