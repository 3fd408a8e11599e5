// A sweep: its best trials, and how the score goes with each setting.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/plot.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/printable.hpp"

namespace manyfit::pages {
namespace {

/// A trial's score, and its value of one setting.
struct Sample {
  const TrialRecord* trial;
  const Setting* value;
};

std::set<std::string> varied_in(const Leaderboard& leaderboard) {
  constexpr size_t kMost = 24;  // more than a member has
  std::set<std::string> names;
  for (const TrialRecord& trial : leaderboard.trials) {
    for (const auto& [setting, value] : trial.settings) {
      if (names.size() < kMost) names.insert(setting);
    }
  }
  return names;
}

std::optional<double> as_number(const Setting& value) {
  if (const int* number = std::get_if<int>(&value)) return *number;
  if (const double* number = std::get_if<double>(&value)) return *number;
  return std::nullopt;
}

std::string setting_text(const Setting& value) {
  return std::holds_alternative<double>(value) ? figure(as_number(value)) : printable(to_string(value), 32);
}

/// The scores that an axis is fitted to: a few hopeless trials must not squeeze all the others together.
std::vector<double> scores_in_view(const Leaderboard& leaderboard) {
  constexpr double kReach = 5;
  const auto score_of = [](const TrialRecord& trial) { return *trial.score; };
  auto scores = collect_if<double>(leaderboard.trials, &TrialRecord::score, score_of);
  if (scores.size() < 8) return scores;
  const double best = scores.front();
  const auto gap = [&](double score) { return std::abs(score - best); };
  std::ranges::sort(scores, {}, gap);
  const double usual = gap(scores[scores.size() * 3 / 4]);
  std::erase_if(scores, [&](double score) { return usual > 0 && gap(score) > kReach * usual; });
  return scores;
}

void add_dots(Plot& plot, const std::vector<Sample>& samples, const auto& point_of) {
  std::array<std::vector<Point>, 3> points;
  auto& [pruned, others, kept] = points;
  for (const Sample& sample : samples)
    (sample.trial->share > 0                  ? kept
     : sample.trial->status == Status::pruned ? pruned
                                              : others)
        .push_back(point_of(sample));
  const int diameter = samples.size() > 300 ? 4 : 7;
  const auto add = [&](const std::vector<Point>& own, Ink ink, int size, const char* meaning) {
    plot.dots(own, ink, size);
    if (!own.empty()) plot.add_to_legend(ink, meaning);
  };
  add(pruned, Ink::faint, diameter, "pruned");
  add(others, Ink::main, diameter, "not kept");
  add(kept, Ink::second, kept.size() > 300 ? diameter : 9, "kept");
}

Html plot_of_numbers(const std::string& setting, const std::vector<Sample>& samples, const Axis& scores,
                     const Html& metric) {
  const auto values = collect<double>(samples, [](const Sample& sample) { return *as_number(*sample.value); });
  // On a range that is even in the logarithm, half of the values crowd at the low end.
  const auto [low, high] = std::ranges::minmax(values);
  const auto crowd =
      std::ranges::count_if(values, [limit = std::lerp(low, high, 0.3)](double value) { return value < limit; });
  Axis axis = Axis::around(values, 2 * crowd >= std::ssize(values) ? 7 : INFINITY);
  if (std::holds_alternative<int>(*samples.front().value)) axis.keep_whole_ticks();
  Plot plot(axis, name(setting), scores, metric);
  add_dots(plot, samples, [](const Sample& sample) { return Point{*as_number(*sample.value), *sample.trial->score}; });
  return plot.html("The trials' scores against " + setting, 200);
}

/// A line for each choice, with that of the best trial on top.
Html plot_of_choices(const std::string& setting, std::vector<Sample> samples, const Axis& scores, const Html& metric) {
  constexpr size_t kMostChoices = 12;
  constexpr int kLineHeight = 36;
  std::vector<Setting> choices;
  const auto place = [&](const Sample& sample) { return std::ranges::find(choices, *sample.value) - choices.begin(); };
  for (const Sample& sample : samples) {
    if (choices.size() < kMostChoices && place(sample) == std::ssize(choices)) choices.push_back(*sample.value);
  }
  const bool cut =
      std::erase_if(samples, [&](const Sample& sample) { return place(sample) == std::ssize(choices); }) > 0;

  const Axis lines = Axis::of_lines(choices.size());
  Plot plot(scores, metric, lines, {"{}{}", name(setting), cut ? Html(", the best {}", kMostChoices) : Html()});
  for (size_t i = 0; i < choices.size(); ++i) plot.label(lines.ticks()[i].value, setting_text(choices[i]));
  add_dots(plot, samples, [&](const Sample& sample) {
    return Point{*sample.trial->score, -static_cast<double>(place(sample))};
  });
  return plot.html("The trials' scores for each " + setting,
                   std::max(200, kLineHeight * static_cast<int>(choices.size())));
}

Html describe_search(const Leaderboard& leaderboard) {
  std::map<Status, double> fates;
  double kept = 0;
  for (const TrialRecord& trial : leaderboard.trials) {
    ++fates[trial.status];
    kept += trial.share > 0 ? 1 : 0;
  }
  Html text("{} ({}): ", in_words(leaderboard.trials.size(), "trial"), leaderboard.search);
  for (const auto& [status, count] : fates) text += {"{} {}, ", whole(count), to_string(status)};
  text += {"and {} kept for the prediction. Each has {}, and is scored on {} rows{}.", whole(kept),
           in_words(leaderboard.trials.front().members, "member"),
           leaderboard.scored_on == "valid" ? "validation" : "training",
           leaderboard.search == kRecipeSearch ? "" : " that were used for selecting"};
  if (leaderboard.search == name_of(Search::pbt)) text += " Settings changed on the way, and these are the last.";
  return text;
}

}  // namespace

Html leaderboard_card(const Model& model) {
  constexpr size_t kBest = 12;
  constexpr size_t kMost = 25;
  const Leaderboard& leaderboard = model.leaderboard;
  if (leaderboard.trials.empty()) return {};
  const std::set<std::string> varied = varied_in(leaderboard);
  std::vector<Html> headings{"Rank", cell(leaderboard.metric)};
  for (const std::string& setting : varied) headings.push_back(name(setting));
  headings.insert(headings.end(), {"Share", "Epochs", "Status", "Trial"});
  HtmlTable table(headings);
  size_t listed = 0;
  for (size_t rank = 1; rank <= leaderboard.trials.size() && listed < kMost; ++rank) {
    const TrialRecord& trial = leaderboard.trials[rank - 1];
    if (rank > kBest && (trial.share == 0 || leaderboard.keep == name_of(Keep::all))) continue;
    std::vector<Html> cells{{"{}", rank}, {"<b>{}</b>", figure(trial.score)}};
    if (trial.std) cells.back() += {" <small>± {}</small>", figure(trial.std, 2)};
    for (const std::string& setting : varied)
      cells.push_back(cell(trial.settings.contains(setting) ? setting_text(trial.settings.at(setting)) : ""));
    cells.insert(cells.end(), {cell(trial.share > 0 ? percent(trial.share) : ""),
                               cell(whole(trial.epochs_trained)),
                               cell(to_string(trial.status)),
                               {"{}", trial.trial}});
    table.add(cells);
    ++listed;
  }
  Html note = describe_search(leaderboard);
  if (listed < leaderboard.trials.size()) note += " <code>manyfit inspect --json</code> lists them all.";
  return card("Leaderboard", {R"({}<p class="note">{}</p>)", table.html(), note}, true);
}

Html settings_card(const Model& model) {
  const Leaderboard& leaderboard = model.leaderboard;
  const std::vector<double> in_view = scores_in_view(leaderboard);
  const Axis scores = Axis::around(in_view, 10);
  const Html metric = cell(leaderboard.metric);
  Html plots;
  for (const std::string& setting : varied_in(leaderboard)) {
    std::vector<Sample> samples;
    for (const TrialRecord& trial : leaderboard.trials) {
      if (trial.score && trial.settings.contains(setting)) samples.push_back({&trial, &trial.settings.at(setting)});
    }
    if (samples.empty()) continue;
    const bool numbers =
        std::ranges::all_of(samples, [](const Sample& sample) { return as_number(*sample.value).has_value(); });
    plots +=
        numbers ? plot_of_numbers(setting, samples, scores, metric) : plot_of_choices(setting, samples, scores, metric);
  }
  if (plots.empty()) return {};

  const auto scored = static_cast<size_t>(
      std::ranges::count_if(leaderboard.trials, [](const TrialRecord& trial) { return trial.score.has_value(); }));
  Html note = "Each dot is a trial.";
  if (std::ranges::count(leaderboard.trials, Status::pruned, &TrialRecord::status) > 0)
    note += " A pruned one was scored after fewer epochs.";
  if (in_view.size() < scored)
    note += {" Far worse than the rest, and drawn at the edge: {}.", in_words(scored - in_view.size(), "trial")};
  if (scored < leaderboard.trials.size())
    note += {" Without a score, and left out: {}.", in_words(leaderboard.trials.size() - scored, "trial")};
  return card("Score against each setting", {R"(<div class="panels">{}</div><p class="note">{}</p>)", plots, note},
              true);
}

}  // namespace manyfit::pages
