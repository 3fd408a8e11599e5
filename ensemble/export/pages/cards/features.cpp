// What the features do: to the actual and the predicted values, and in an explanation.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <manyfit/detail/explain.hpp>

#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/feature_plot.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::pages {
namespace {

constexpr size_t kMostCategoryLines = 10;

FeaturePlot plot_of(const Profile& profile, const Features& features) {
  const FeatureColumn& column = features.columns[profile.column];
  FeaturePlot plot{column.name, column.type, collect<double>(profile.bins, &Bin::value), {}};
  for (const double value : column.type == ColumnType::category ? plot.values : std::vector<double>()) {
    const bool is_named = value < static_cast<double>(column.categories.size());
    plot.labels.push_back(is_named ? column.categories[static_cast<size_t>(value)] : "(others)");
  }
  plot.series = {
      {Ink::second, "actual", collect<double>(profile.bins, [](const Bin& bin) { return bin.outcome.observed; })},
      {Ink::main, "predicted", collect<double>(profile.bins, [](const Bin& bin) { return bin.outcome.claimed; })}};
  return plot;
}

/// All on one scale, so that a feature that does little looks flat.
Html panels_of(const std::vector<FeaturePlot>& plots, const Html& title) {
  std::vector<double> extent;
  for (const FeaturePlot& plot : plots) std::ranges::copy(plot.extent(), std::back_inserter(extent));
  const Axis heights = Axis::around(extent, INFINITY);
  Html panels;
  for (const FeaturePlot& plot : plots) panels += plot.html(heights, title);
  return {R"(<div class="panels">{}</div>)", panels};
}

Html importance_bar(const Importance& own, double longest) {
  const auto place = [&](double value) {
    return fmt::format("{:.1f}", longest > 0 ? std::fmin(std::fmax(100 * value / longest, 0), 100) : 0);
  };
  const Html whisker(R"(<i style="left:{}%;right:calc(100% - {}%);"></i>)", place(own.mean - own.std),
                     place(own.mean + own.std));
  Html bar(R"(<div class="bar"><span>{}</span><b>{} <small>± {}</small></b></div>)", name(own.name),
           figure(own.mean, 3), figure(own.std, 2));
  bar += {R"(<div class="track"><div class="fill main" style="width:{}%"></div>{}</div>)", place(own.mean), whisker};
  return bar;
}

Html cautions_of(const Explanation& explanation) {
  Html notes;
  for (const std::string& note : explanation.notes) notes += {"{} ", note};
  return notes.empty() ? Html() : caution(notes);
}

FeaturePlot plot_of(const PartialDependence& curve, const std::vector<size_t>& shown,
                    const std::vector<std::string>& meanings) {
  const std::vector<size_t> points =
      detail::outline(curve, curve.type == ColumnType::category ? kMostCategoryLines : SIZE_MAX);
  const auto at_points = [&]<class T>(const std::vector<T>& all) {
    return collect<T>(points, [&](size_t i) { return all[i]; });
  };
  FeaturePlot plot{curve.name, curve.type, at_points(curve.values), at_points(curve.labels)};
  for (const size_t output : shown) {
    plot.series.push_back({kInks[plot.series.size()], shown.size() > 1 ? meanings[output] : "",
                           at_points(curve.mean[output]), at_points(curve.std[output])});
  }
  return plot;
}

/// As the other plots do, where that is the rare one.
void follow_first_class(const Features& features, Explanation& explanation) {
  explanation.outputs = {features.target(0).name + " = " + features.classes().front()};
  for (PartialDependence& curve : explanation.partial_dependence) {
    for (double& probability : curve.mean.front()) probability = 1 - probability;
  }
}

/// Probabilities share their panels, which show the classes that move most.
Html panels_of_classes(const Model& model, Explanation explanation) {
  const Features& features = model.features;
  if (features.classes().size() == 2 && model.diagnostics && model.diagnostics->profiled == 0 &&
      !model.diagnostics->gains.empty())
    follow_first_class(features, explanation);
  std::vector<std::string> meanings = explanation.outputs;
  if (features.targets.size() == 1) {
    for (std::string& meaning : meanings)
      meaning.erase(0, features.target(0).name.size() + std::string_view(" = ").size());
  }
  const auto plots = collect<FeaturePlot>(explanation.partial_dependence, [&](const PartialDependence& curve) {
    std::vector<size_t> shown = detail::liveliest(curve, kInks.size());
    std::ranges::sort(shown);
    return plot_of(curve, shown, meanings);
  });
  return panels_of(plots,
                   meanings.size() == 1 ? Html("probability of {}", name(meanings.front())) : Html("probability"));
}

}  // namespace

Html profiled_output(const Model& model) {
  const Features& features = model.features;
  if (features.task == Task::classification)
    return {"fraction with {}", class_called(features, model.diagnostics->profiled)};
  return {"mean {}{}", name(features.target(0).name), features.objective.offset ? " per unit of exposure" : ""};
}

Html remark_on_medians(const Features& features) {
  if (!is_robust(features.objective.loss) && !features.log_target()) return {};
  return " This model does not aim at the mean, so a gap may be only the skew of the values.";
}

Html profiles_card(const Model& model) {
  const Diagnostics& diagnostics = *model.diagnostics;
  auto plots =
      collect<FeaturePlot>(diagnostics.profiles, [&](const Profile& own) { return plot_of(own, model.features); });
  std::erase_if(plots, [](const FeaturePlot& plot) { return plot.values.empty(); });
  if (plots.empty()) return {};
  Html note(
      "On {}, in groups of about equal size or by category. A gap that lasts over several groups is something "
      "that the model has missed.{}",
      rows_of(model, diagnostics.scored_on), remark_on_medians(model.features));
  if (std::cmp_less(plots.size(), std::ranges::count(model.features.columns, Role::feature, &FeatureColumn::role)))
    note += " These are the features along which the prediction varies most.";
  return card("Actual against predicted, by feature",
              {R"({}<p class="note">{}</p>)", panels_of(plots, profiled_output(model)), note}, true);
}

Html importance_card(const Explanation& explanation) {
  constexpr size_t kMostBars = 20;
  const std::span shown = std::span(explanation.importance).first(std::min(explanation.importance.size(), kMostBars));
  if (shown.empty()) return {};
  double longest = 0;
  for (const Importance& own : shown) longest = std::fmax(longest, own.mean + own.std);
  Html bars;
  for (const Importance& own : shown) bars += importance_bar(own, longest);
  Html note(
      "How much worse {} gets, from {} on {}, when a feature is shuffled among the rows. ± is the standard "
      "deviation over the members. Features that say the same thing share their importance.",
      explanation.metric, figure(explanation.score), in_words(static_cast<double>(explanation.importance_rows), "row"));
  if (shown.size() < explanation.importance.size())
    note += {" These are the first {} of {}.", shown.size(), whole(static_cast<double>(explanation.importance.size()))};
  return card("Importance", {R"({}<p class="note">{}</p>{})", bars, note, cautions_of(explanation)}, true);
}

Html dependence_card(const Model& model, const Explanation& explanation) {
  constexpr size_t kMostTargets = 3;
  const std::vector<PartialDependence>& curves = explanation.partial_dependence;
  if (curves.empty()) return {};
  const bool classifies = model.features.task == Task::classification;
  Html body = classifies ? panels_of_classes(model, explanation) : Html();
  for (size_t target = 0; !classifies && target < std::min(explanation.outputs.size(), kMostTargets); ++target) {
    const Html own = name(explanation.outputs[target]);
    if (explanation.outputs.size() > 1) body += {"<h3>{}</h3>", own};
    body += panels_of(
        collect<FeaturePlot>(curves, [&](const PartialDependence& curve) { return plot_of(curve, {target}, {}); }),
        {"predicted {}", own});
  }
  Html note(
      "The mean prediction for {}, if all had the same value of a feature, with one standard deviation over the "
      "members to either side. It shows what the model does, and not what causes what.",
      in_words(static_cast<double>(explanation.dependence_rows), "row"));
  const auto is_cut = [](const PartialDependence& curve) {
    return curve.type == ColumnType::category &&
           detail::outline(curve, kMostCategoryLines).size() < curve.values.size();
  };
  if (std::ranges::any_of(curves, is_cut)) note += " Of many categories, the highest and the lowest are shown.";
  if (explanation.outputs.size() > kMostTargets)
    note += classifies ? Html(" Each plot has the {} classes that move most.", kInks.size())
                       : Html(" These are the first {} targets.", kMostTargets);
  return card(
      "Partial dependence",
      {R"({}<p class="note">{}</p>{})", body, note, explanation.importance.empty() ? cautions_of(explanation) : Html()},
      true);
}

}  // namespace manyfit::pages
