// Where the ensemble is right and wrong, and whether it knows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/plot.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::pages {
namespace {

constexpr size_t kMostTableRows = 20;

std::vector<Point> points_of(const std::vector<Outcome>& outcomes) {
  return collect<Point>(outcomes, [](const Outcome& outcome) { return Point{outcome.claimed, outcome.observed}; });
}

std::optional<double> ratio(double part, double all) { return all > 0 ? std::optional(part / all) : std::nullopt; }

Html fit_plot(const FitGrid& fit, const std::string& target, bool with_trend) {
  constexpr int kShades = 8;
  const Axis axis(fit.low, fit.high);
  Plot plot(axis, "predicted", axis, {"actual {}", name(target)});
  const double size = (fit.high / FitGrid::kSide) - (fit.low / FitGrid::kSide);
  const auto middle = [&](size_t cell) {
    return std::lerp(fit.low, fit.high, (static_cast<double>(cell) + 0.5) / FitGrid::kSide);
  };
  double fullest = 0;
  for (const FitGrid::Cell& cell : fit.cells) fullest = std::max(fullest, cell.rows);
  std::map<int, std::vector<Point>> by_shade;
  for (const auto& [predicted, actual, rows] : fit.cells) {
    const auto shade = static_cast<int>(std::lround(kShades * std::sqrt(ratio(rows, fullest).value_or(0))));
    by_shade[shade].push_back({middle(predicted), middle(actual)});
  }
  for (const auto& [shade, cells] : by_shade)
    plot.tiles(cells, size, std::lerp(0.15, 1.0, static_cast<double>(shade) / kShades));
  plot.line({{{fit.low, fit.low}, {fit.high, fit.high}}}, Ink::guide);
  plot.add_to_legend(Ink::guide, "perfect");
  if (with_trend && !fit.trend.empty()) {
    plot.line(points_of(fit.trend), Ink::second);
    plot.add_to_legend(Ink::second, "mean actual");
  }
  return plot.html("Actual against predicted values");
}

Html predicted_against_actual(const Model& model) {
  const Diagnostics& diagnostics = *model.diagnostics;
  const Features& features = model.features;
  Html plots;
  double outside = 0;
  for (size_t target = 0; const FitGrid& fit : diagnostics.fits) {
    plots += fit_plot(fit, features.target(target++).name, !is_robust(features.objective.loss));
    outside += fit.rows_outside;
  }
  Html note("Stronger cells hold more of the {}.", rows_of(model, diagnostics.scored_on));
  if (outside >= 0.5) note += {" The far tails are left out: {}.", in_words(outside, "value")};
  if (diagnostics.fits.size() < features.targets.size())
    note += {" These are the first {} targets.", diagnostics.fits.size()};
  const bool several = diagnostics.fits.size() > 1;
  return card("Predicted against actual",
              {R"(<div class="{}">{}</div><p class="note">{}</p>)", several ? "panels" : "", plots, note}, several);
}

/// Short enough for a cell of a full matrix on a phone.
std::string brief(double rows) {
  if (rows < 0.5) return rows > 0 ? "<1" : "·";
  if (rows < 9999.5) return fmt::format("{:.0f}", rows);
  return rows < 999'500 ? fmt::format("{:.0f}k", rows / 1e3) : fmt::format("{:.3g}M", rows / 1e6);
}

Html confusion_matrix(const Model& model) {
  const Confusion& confusion = model.diagnostics->confusion;
  const size_t classes = model.features.classes().size();
  const size_t side = confusion.rows.size();
  const bool dense = side > 4;
  // Cut in the middle, since long names often differ only at their ends.
  const size_t letters = dense ? 8 : 12;
  const auto label = [&](size_t place) {
    return place < confusion.classes.size() ? name(model.features.classes()[confusion.classes[place]], letters)
                                            : Html("<i>rest</i>");
  };
  const bool upright =
      dense && std::ranges::any_of(model.features.classes(), [](const auto& own) { return own.size() > 3; });
  Html headings;
  Html rows;
  for (size_t actual = 0; actual < side; ++actual) {
    const std::vector<double>& counts = confusion.rows[actual];
    const double total = std::reduce(counts.begin(), counts.end());
    headings += {R"(<th scope="col"><span class="{}">{}</span></th>)", upright ? "upright" : "", label(actual)};
    rows += {R"(<tr><th scope="row">{}</th>)", label(actual)};
    for (size_t predicted = 0; predicted < side; ++predicted) {
      // Two of the others need not be the same class.
      const char* ink = predicted != actual ? "second" : actual < confusion.classes.size() ? "main" : "faint";
      const double fraction = ratio(counts[predicted], total).value_or(0);
      rows += {R"(<td class="{}" style="--fraction:{}" title="{} of the row">{}</td>)", ink,
               fmt::format("{:.2f}", std::sqrt(fraction)), percent(fraction), brief(counts[predicted])};
    }
    rows += "</tr>\n";
  }
  Html note("{}{}, by their actual class down the side and their predicted class along the top.",
            rows_of(model, model.diagnostics->scored_on), model.features.weight_column() ? ", weighted" : "");
  if (side < classes) note += {" These are the {} commonest of {} classes.", confusion.classes.size(), whole(classes)};
  return card(
      "Confusion matrix",
      {R"(<table class="{}"><thead><tr><th></th>{}</tr></thead><tbody>{}</tbody></table><p class="note">{}</p>)",
       dense ? "matrix dense" : "matrix", headings, rows, note});
}

/// All positions in order if they fit in a table, and otherwise those with the lowest `merit`.
std::vector<size_t> worst_if_many(size_t count, const auto& merit) {
  std::vector<size_t> shown = indices(count);
  if (count <= kMostTableRows) return shown;
  std::ranges::stable_sort(shown, {}, merit);
  shown.resize(kMostTableRows);
  return shown;
}

Html table_of_targets(const Model& model) {
  const std::vector<TargetScore>& scores = model.diagnostics->target_scores;
  HtmlTable table({"Target", "rmse", "r2"});
  for (const size_t target : worst_if_many(scores.size(), [&](size_t i) { return scores[i].r2.value_or(INFINITY); }))
    table.add(
        {name(model.features.target(target).name), cell(figure(scores[target].rmse)), cell(figure(scores[target].r2))});
  Html body = table.html();
  if (scores.size() > kMostTableRows)
    body += {R"(<p class="note">The {} with the lowest r2, of {}.</p>)", kMostTableRows, whole(scores.size())};
  return card("By target", body, true);
}

Html table_of_classes(const Model& model) {
  const Features& features = model.features;
  const std::vector<ClassTally>& tallies = model.diagnostics->tallies;
  const bool by_target = features.targets.size() > 1;
  const auto missed = [&](size_t i) { return tallies[i].actual - tallies[i].correct; };
  HtmlTable table({cell(by_target ? "Target" : "Class"), "Rows", "Missed", "Recall", "Precision"});
  for (const size_t i : worst_if_many(tallies.size(), [&](size_t own) { return -missed(own); })) {
    const auto& [actual, predicted, correct] = tallies[i];
    table.add({by_target ? Html("{} = {}", name(features.target(i).name), name(features.classes(i).back()))
                         : name(features.classes()[i]),
               cell(whole(actual)), cell(whole(missed(i))), cell(percent(ratio(correct, actual))),
               cell(percent(ratio(correct, predicted)))});
  }
  Html note =
      "Recall is the fraction of a class's rows that were given it, and precision the fraction of those given it that "
      "have it.";
  if (tallies.size() > kMostTableRows)
    note += {" These are the {} with the most missed rows, of {}.", kMostTableRows, whole(tallies.size())};
  return card(cell(by_target ? "By target" : "By class"), {R"({}<p class="note">{}</p>)", table.html(), note},
              !by_target);
}

struct CalibrationWords {
  Html claim, truth, reading;
};

CalibrationWords calibration_words(const Features& features) {
  if (features.objective.link() == Link::quantiles)
    return {"level of the quantile", "fraction of values at or below",
            "On the diagonal, each quantile is where it claims to be."};
  if (features.task == Task::regression) {
    return {"level of the interval", "fraction of values inside",
            "Normal intervals from the predicted mean and spread, before any conformal correction. Below the diagonal "
            "they are too narrow, and above it too wide."};
  }
  const Html reading =
      "Below the diagonal the probabilities are too high, and above it too low. Larger dots hold more rows.";
  if (features.targets.size() > 1)
    return {"probability of each target's second class", "fraction of rows that have it", reading};
  if (features.classes().size() == 2)
    return {{"probability of {}", name(features.classes().back())}, "fraction of rows that have it", reading};
  return {"probability of the likeliest class", "fraction of rows that have it", reading};
}

/// Without test rows, the calibration is shown on the rows that set it.
const char* fitted_there(const Model& model) {
  const Link link = model.features.objective.link();
  if (model.diagnostics->scored_on == "test" || link == Link::variance || link == Link::quantiles) return "";
  if (model.features.task == Task::regression) return ", to which the spread was fitted";
  const auto temperature = model.options.find("temperature");
  return temperature != model.options.end() && temperature->second == "0" ? ", to which the temperature was fitted"
                                                                          : "";
}

}  // namespace

Html calibration_card(const Model& model) {
  const Diagnostics& diagnostics = *model.diagnostics;
  const std::vector<Point> points = points_of(diagnostics.calibration);
  const auto [claim, truth, reading] = calibration_words(model.features);
  Plot plot(Axis::of_fractions(), claim, Axis::of_fractions(), truth);
  plot.line({{{0, 0}, {1, 1}}}, Ink::guide);
  plot.add_to_legend(Ink::guide, "perfect");
  if (model.features.task == Task::regression) {
    plot.line(points, Ink::main);
    plot.dots(points, Ink::main, 6);
  } else {
    double rows = 0;
    for (const Outcome& bin : diagnostics.calibration) rows += bin.rows;
    for (const Outcome& bin : diagnostics.calibration) {
      const double diameter = 5 + 15 * std::sqrt(ratio(bin.rows, rows).value_or(0));
      plot.dots({{{bin.claimed, bin.observed}}}, Ink::main, static_cast<int>(diameter));
    }
  }
  return card("Calibration",
              {R"({}<p class="note">On {}{}. {}</p>)", plot.html("What was claimed against what was true"),
               rows_of(model, diagnostics.scored_on), fitted_there(model), reading});
}

Html fit_card(const Model& model) {
  if (model.features.task == Task::regression) return predicted_against_actual(model);
  return model.features.targets.size() == 1 ? confusion_matrix(model) : table_of_classes(model);
}

Html breakdown_card(const Model& model) {
  const bool several = model.features.targets.size() > 1;
  if (model.features.task == Task::regression) return several ? table_of_targets(model) : Html();
  return several ? Html() : table_of_classes(model);
}

}  // namespace manyfit::pages
