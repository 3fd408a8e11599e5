// How well the prediction sorts the rows.
#include <algorithm>
#include <cmath>

#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/plot.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/printable.hpp"

namespace manyfit::pages {
namespace {

double prevalence_of(const GainCurve& curve) { return curve.cuts.back().hits / curve.cuts.back().rows; }

/// Draws a line for each curve, and names them if they are several.
void add_curves(const Model& model, const std::vector<std::vector<Point>>& lines, Plot& plot) {
  constexpr size_t kMostLetters = 32;
  const size_t classes = model.features.classes().size();
  for (size_t i = 0; i < lines.size(); ++i) {
    plot.line(lines[i], kInks[i]);
    const size_t output = model.diagnostics->gains[i].output;
    const FeatureColumn& target = model.features.target(output / classes);
    const std::string& label = model.features.targets.size() > 1 ? target.name : target.categories[output];
    if (lines.size() > 1) plot.add_to_legend(kInks[i], printable(label, kMostLetters));
  }
}

/// "For sold = yes, which 3% of the 400 test rows have."
Html classes_ranked(const Model& model) {
  const Diagnostics& diagnostics = *model.diagnostics;
  const std::string rows = rows_of(model, diagnostics.scored_on);
  if (diagnostics.gains.size() == 1) {
    const GainCurve& curve = diagnostics.gains.front();
    return {"For {}, which {}% of the {} have.", class_called(model.features, curve.output),
            figure(100 * prevalence_of(curve), 2), rows};
  }
  const bool are_all = diagnostics.gains.size() == diagnostics.tallies.size();
  return {"For {} against the rest, on {}.", are_all ? "each class" : "each of the rarest classes with enough rows",
          rows};
}

Html lift_of_classes(const Model& model) {
  std::vector<std::vector<Point>> lines;
  double highest = 1;
  for (const GainCurve& curve : model.diagnostics->gains) {
    const double all = curve.cuts.back().rows;
    // The very first rows would set the scale, and say little.
    const auto is_steady = [&](const GainCurve::Cut& cut) { return cut.rows >= all / 100; };
    lines.push_back(collect_if<Point>(curve.cuts, is_steady, [&](const GainCurve::Cut& cut) {
      return Point{cut.rows / all, cut.hits / cut.rows / prevalence_of(curve)};
    }));
    highest = std::max(highest, std::ranges::max(lines.back(), {}, &Point::y).y);
  }
  Plot plot(Axis::of_fractions(), "rows taken, the likeliest first", Axis(0, 1.06 * highest), "lift");
  plot.line({{{0, 1}, {1, 1}}}, Ink::guide);
  add_curves(model, lines, plot);
  plot.add_to_legend(Ink::guide, "by chance");
  return card("Lift", {R"({}<p class="note">{} Lift is how many times as often the rows that are taken have it.</p>)",
                       plot.html("Lift against the fraction of rows taken"), classes_ranked(model)});
}

Html lift_of_values(const Model& model) {
  const std::vector<Bin>& bins = model.diagnostics->lift;
  std::vector<Point> predicted;
  std::vector<Point> actual;
  std::vector<double> heights;
  for (double before = 0; const auto& [value, outcome] : bins) {
    predicted.push_back({before + outcome.rows / 2, outcome.claimed});
    actual.push_back({predicted.back().x, outcome.observed});
    heights.insert(heights.end(), {outcome.claimed, outcome.observed});
    before += outcome.rows;
  }
  const char* measure = model.features.objective.offset ? "exposure" : "rows";
  Plot plot(Axis::of_fractions(), {"{}, by rising prediction", measure}, Axis::around(heights, INFINITY),
            profiled_output(model));
  for (const auto& [points, ink, meaning] :
       {std::tuple{actual, Ink::second, "actual"}, {predicted, Ink::main, "predicted"}}) {
    plot.line(points, ink);
    plot.dots(points, ink, ink == Ink::second ? 9 : 5);
    plot.add_to_legend(ink, meaning);
  }
  Html note("On {}, in {} groups. The steeper the actual values, the better the model tells high from low.",
            rows_of(model, model.diagnostics->scored_on), bins.size());
  if (actual.front().y > 0 && model.features.target(0).min >= 0)
    note += {" The last group's are {} times the first's.", figure(actual.back().y / actual.front().y, 2)};
  return card("Lift", {R"({}<p class="note">{}{}</p>)", plot.html("Actual and predicted values, by rising prediction"),
                       note, remark_on_medians(model.features)});
}

}  // namespace

Html class_called(const Features& features, size_t output) {
  const size_t classes = features.classes().size();
  const FeatureColumn& target = features.target(output / classes);
  return {"{} = {}", name(target.name), name(target.categories[output % classes])};
}

Html precision_card(const Model& model) {
  const std::vector<GainCurve>& curves = model.diagnostics->gains;
  if (curves.empty()) return {};
  // A threshold's precision holds back to the recall of the one before, as average precision counts it.
  const auto lines = collect<std::vector<Point>>(curves, [](const GainCurve& curve) {
    std::vector<Point> points;
    for (double before = 0; const auto& [threshold, rows, hits] : curve.cuts) {
      const double recall = hits / curve.cuts.back().hits;
      points.insert(points.end(), {{std::exchange(before, recall), hits / rows}, {recall, hits / rows}});
    }
    return points;
  });
  double highest = 0;
  for (const std::vector<Point>& line : lines) highest = std::max(highest, std::ranges::max(line, {}, &Point::y).y);
  Plot plot(Axis::of_fractions(), "recall", Axis::of_fractions(highest), "precision");
  add_curves(model, lines, plot);
  if (curves.size() == 1) {
    plot.line({{{0, prevalence_of(curves[0])}, {1, prevalence_of(curves[0])}}}, Ink::guide);
    plot.add_to_legend(Ink::guide, "by chance");
  }
  return card("Precision against recall",
              {R"({}<p class="note">{} A lower threshold finds more of them, with more false alarms.</p>)",
               plot.html("Precision against recall, over all thresholds"), classes_ranked(model)});
}

Html lift_card(const Model& model) {
  if (!model.diagnostics->gains.empty()) return lift_of_classes(model);
  return model.diagnostics->lift.size() > 1 ? lift_of_values(model) : Html();
}

}  // namespace manyfit::pages
