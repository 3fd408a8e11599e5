#include "cli/output/explanation.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <manyfit/detail/explain.hpp>

#include "cli/output/console.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

std::string describe_importance(const Explanation& explanation) {
  constexpr size_t kMostListed = 30;
  constexpr double kLongestBar = 24;
  const std::vector<Importance>& all = explanation.importance;
  Grid grid("lrrl");
  grid.add({"  feature", "importance", "std", ""});
  for (const Importance& own : std::span(all).first(std::min(all.size(), kMostListed))) {
    const double part = own.mean > 0 ? own.mean / all.front().mean : 0;
    grid.add({"  " + own.name, figure(own.mean), figure(own.std),
              std::string(std::isfinite(part) ? std::lround(kLongestBar * part) : 0, '#')});
  }
  return fmt::format(
      "Importance: how much worse {} gets, from {} on {}, when a feature is shuffled:\n{}{}\n", explanation.metric,
      figure(explanation.score), counted(explanation.importance_rows, "row"), grid.text(),
      all.size() > kMostListed ? fmt::format("  and {} more, which --json lists\n", all.size() - kMostListed) : "");
}

std::string describe_curve(const PartialDependence& curve, const std::vector<std::string>& outputs) {
  constexpr size_t kMostOutputs = 3;
  constexpr size_t kMostValues = 6;
  std::vector<size_t> shown = detail::liveliest(curve, kMostOutputs);
  std::ranges::sort(shown);
  Grid grid("l" + std::string(2 * shown.size(), 'r'));
  std::vector<std::string> cells{"  " + curve.name};
  for (const size_t output : shown) cells.insert(cells.end(), {outputs[output], "std"});
  grid.add(cells);
  for (const size_t point : detail::outline(curve, kMostValues)) {
    cells = {"    " + (std::isnan(curve.values[point]) ? "(missing)" : curve.labels[point])};
    for (const size_t output : shown)
      cells.insert(cells.end(), {figure(curve.mean[output][point]), figure(curve.std[output][point])});
    grid.add(cells);
  }
  const size_t others =
      curve.type == ColumnType::category ? curve.values.size() - detail::outline(curve, kMostValues).size() : 0;
  return grid.text() + (others > 0 ? fmt::format("    and {} more in between\n\n", others) : "\n");
}

std::string describe_dependence(const Explanation& explanation) {
  constexpr size_t kMostCurves = 6;
  const std::vector<PartialDependence>& all = explanation.partial_dependence;
  std::string text = fmt::format("Partial dependence: the mean prediction for {}, if all had the same value:\n",
                                 counted(explanation.dependence_rows, "row"));
  for (const PartialDependence& curve : std::span(all).first(std::min(all.size(), kMostCurves)))
    text += describe_curve(curve, explanation.outputs);
  if (all.size() <= kMostCurves) return text;
  return text + fmt::format("  and {} more, which --json lists and --out plots\n\n", all.size() - kMostCurves);
}

}  // namespace

std::string describe_explanation(const Explanation& explanation) {
  std::string text = explanation.importance.empty() ? "" : describe_importance(explanation);
  if (!explanation.partial_dependence.empty()) text += describe_dependence(explanation);
  text += "Each std is over the members.\n";
  for (const std::string& note : explanation.notes) {
    for (const std::string& line : wrap(printable(note), output_width())) text += line + "\n";
  }
  return text;
}

}  // namespace manyfit::cli
