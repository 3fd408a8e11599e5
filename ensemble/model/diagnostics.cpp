#include "ensemble/model/diagnostics.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/model/results_json.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

constexpr size_t kMostBins = 100;

double amount_from(const Json& json) {
  require(json.get<double>() >= 0, "a count of rows is negative");
  return json.get<double>();
}

Json outcomes_to_json(const std::vector<Outcome>& outcomes) {
  Json json = Json::array();
  for (const auto& [claimed, observed, rows] : outcomes) json.push_back({claimed, observed, rows});
  return json;
}

std::vector<Outcome> outcomes_from_json(const Json& json) {
  require(json.size() <= kMostBins, "the diagnostics have too many bins");
  return collect<Outcome>(json, [](const Json& bin) {
    return Outcome{bin.at(0).get<double>(), bin.at(1).get<double>(), amount_from(bin.at(2))};
  });
}

Json fit_to_json(const FitGrid& fit) {
  Json cells = Json::array();
  for (const auto& [predicted, actual, rows] : fit.cells) cells.push_back({predicted, actual, rows});
  return {{"low", fit.low},
          {"high", fit.high},
          {"cells", cells},
          {"rows_outside", fit.rows_outside},
          {"trend", outcomes_to_json(fit.trend)}};
}

FitGrid fit_from_json(const Json& json) {
  FitGrid fit{.low = json.at("low").get<double>(),
              .high = json.at("high").get<double>(),
              .rows_outside = amount_from(json.at("rows_outside")),
              .trend = outcomes_from_json(json.at("trend"))};
  for (const Json& cell : json.at("cells")) {
    fit.cells.push_back({count_from<size_t>(cell.at(0)), count_from<size_t>(cell.at(1)), amount_from(cell.at(2))});
    require(std::max(fit.cells.back().predicted, fit.cells.back().actual) < FitGrid::kSide, "a cell is off its grid");
  }
  require(fit.low < fit.high && fit.cells.size() <= FitGrid::kSide * FitGrid::kSide, "a grid is impossible");
  return fit;
}

Confusion confusion_from_json(const Json& json, size_t classes) {
  Confusion confusion{collect<size_t>(json.at("classes"), count_from<size_t>)};
  for (const Json& row : json.at("rows")) confusion.rows.push_back(collect<double>(row, amount_from));
  const size_t side = confusion.classes.size() + (confusion.classes.size() < classes ? 1 : 0);
  require(side <= Confusion::kMostClasses && confusion.rows.size() == side &&
              std::ranges::all_of(confusion.rows, [&](const auto& row) { return row.size() == side; }) &&
              std::ranges::all_of(confusion.classes, [&](size_t label) { return label < classes; }),
          "the confusion matrix does not fit the classes");
  return confusion;
}

Json bins_to_json(const std::vector<Bin>& bins) {
  Json json = Json::array();
  for (const auto& [value, outcome] : bins) json.push_back({outcome.claimed, outcome.observed, outcome.rows, value});
  return json;
}

std::vector<Bin> bins_from_json(const Json& json) {
  std::vector<Bin> bins;
  for (const Outcome& outcome : outcomes_from_json(json))
    bins.push_back({unless_null<double>(json.at(bins.size()).at(3)).value_or(NAN), outcome});
  return bins;
}

Profile profile_from_json(const Json& json, const Features& features) {
  Profile profile{count_from<size_t>(json.at("column")), bins_from_json(json.at("bins"))};
  require(profile.column < features.columns.size(), "a profile is of no column");
  const FeatureColumn& column = features.columns[profile.column];
  const auto is_no_category = [&](const Bin& bin) {
    return bin.value < 0 || bin.value > static_cast<double>(column.categories.size());
  };
  require(column.type != ColumnType::category || std::ranges::none_of(profile.bins, is_no_category),
          "a profile has a category that its column lacks");
  return profile;
}

Json gains_to_json(const GainCurve& curve) {
  Json cuts = Json::array();
  for (const auto& [threshold, rows, hits] : curve.cuts) cuts.push_back({threshold, rows, hits});
  return {{"output", curve.output}, {"cuts", cuts}};
}

GainCurve gains_from_json(const Json& json, size_t outputs) {
  GainCurve curve{count_from<size_t>(json.at("output"))};
  for (const Json& cut : json.at("cuts"))
    curve.cuts.push_back({amount_from(cut.at(0)), amount_from(cut.at(1)), amount_from(cut.at(2))});
  require(curve.output < outputs && !curve.cuts.empty() && curve.cuts.size() <= kMostBins &&
              curve.cuts.back().hits > 0 &&
              std::ranges::all_of(curve.cuts, [](const GainCurve::Cut& cut) { return cut.rows > 0; }),
          "a curve of gains is impossible");
  return curve;
}

void linear_fields(const auto& stored, auto& linear) {
  stored.field("metrics", linear.metrics);
  stored.field("penalty", linear.penalty);
  stored.field("note", linear.note);
}

/// Earlier files have none of these.
void read_later_plots(const Json& json, const Features& features, Diagnostics& diagnostics) {
  if (json.contains("linear")) linear_fields(JsonReader{json.at("linear")}, diagnostics.linear);
  JsonReader{json}.field_if(true, "profiled", diagnostics.profiled);
  const size_t classes = features.classes().size();
  for (const Json& own : json.value("profiles", Json()))
    diagnostics.profiles.push_back(profile_from_json(own, features));
  for (const Json& own : json.value("gains", Json()))
    diagnostics.gains.push_back(gains_from_json(own, classes * features.targets.size()));
  diagnostics.lift = bins_from_json(json.value("lift", Json::array()));
  require(diagnostics.profiled < std::max<size_t>(classes, 1) && diagnostics.gains.size() <= GainCurve::kMostCurves &&
              diagnostics.profiles.size() <= Profile::kMostFeatures,
          "the diagnostics do not fit the targets");
}

/// A gain of under 1% is none that a user would notice, or that a few thousand rows could prove.
bool is_clearly_lower(double own, double other) { return own < 0.99 * other; }

std::string verdict_of(std::string_view metric, double own, double constant, std::optional<double> linear) {
  const auto lower = [&](double other) {
    return fmt::format("{:.0f}% lower", std::min(99.0, 100 * (1 - own / other)));
  };
  if (!is_clearly_lower(own, constant)) {
    return linear && is_clearly_lower(*linear, constant)
               ? "The ensemble is no better than a constant, and a linear model does better than both."
               : fmt::format("The ensemble is no better than a constant, by its {} on these rows.", metric);
  }
  if (!linear) return fmt::format("The ensemble's {} is {} than a constant's.", metric, lower(constant));
  if (!is_clearly_lower(own, *linear))
    return fmt::format("The ensemble is no better than a linear model, though its {} is {} than a constant's.", metric,
                       lower(constant));
  return fmt::format("The ensemble's {} is {} than a linear model's, and {} than a constant's.", metric, lower(*linear),
                     lower(constant));
}

/// Class weights spoil the log_loss on purpose, but not the order of the rows.
void judge_by_ranking(Baselines& baselines, double auc) {
  constexpr double kChance = 0.5;
  const std::optional<double> linear = baselines.linear.value_or(Metrics()).auc;
  baselines.metric = "auc";
  baselines.beaten = is_clearly_lower(1 - auc, 1 - std::max(kChance, linear.value_or(kChance)));
  baselines.verdict =
      fmt::format("Class weights tilt the probabilities, so go by auc: the ensemble has {:.3f}, {}and a constant 0.5.",
                  auc, linear ? fmt::format("a linear model {:.3f}, ", *linear) : "");
}

}  // namespace

const MetricField& error_metric(const Features& features) {
  // The others have the mean for their baseline, which the squared error is fair to.
  const LossTraits traits = traits_of(features.objective.loss);
  std::string_view name = traits.aim == Aim::mean || traits.aim == Aim::median ? traits.metric : "rmse";
  if (features.log_target() && traits.link != Link::quantiles) name = "mae";
  return *std::ranges::find(kMetricFields, name, &MetricField::name);
}

Baselines compare_with_baselines(const Features& features, const Metrics& ensemble, const Diagnostics& diagnostics) {
  const MetricField& metric = error_metric(features);
  Baselines baselines{.scored_on = diagnostics.scored_on,
                      .metric = std::string(metric.name),
                      .constant = diagnostics.baseline,
                      .linear = diagnostics.linear.metrics,
                      .linear_penalty = diagnostics.linear.penalty,
                      .linear_note = diagnostics.linear.note};
  const std::optional<double> own = ensemble.*metric.value;
  const std::optional<double> constant = baselines.constant.*metric.value;
  const std::optional<double> linear = baselines.linear.value_or(Metrics()).*metric.value;
  if (!own || !constant) return baselines;
  if (baselines.scored_on == "train") {
    baselines.verdict = "These rows were trained on, so they cannot tell whether the ensemble is any good.";
    return baselines;
  }
  if (ensemble.auc && !features.target(0).class_weights.empty()) {
    judge_by_ranking(baselines, *ensemble.auc);
    return baselines;
  }
  baselines.beaten = is_clearly_lower(*own, std::min(*constant, linear.value_or(INFINITY)));
  baselines.verdict = verdict_of(metric.name, *own, *constant, linear);
  return baselines;
}

Json diagnostics_to_json(const Diagnostics& diagnostics) {
  Json json{{"scored_on", diagnostics.scored_on},
            {"baseline", diagnostics.baseline},
            {"calibration", outcomes_to_json(diagnostics.calibration)}};
  linear_fields(JsonWriter{json["linear"]}, diagnostics.linear);
  json["profiled"] = diagnostics.profiled;
  for (const auto& [column, bins] : diagnostics.profiles)
    json["profiles"].push_back({{"column", column}, {"bins", bins_to_json(bins)}});
  if (!diagnostics.lift.empty()) json["lift"] = bins_to_json(diagnostics.lift);
  for (const GainCurve& curve : diagnostics.gains) json["gains"].push_back(gains_to_json(curve));
  for (const FitGrid& fit : diagnostics.fits) json["fits"].push_back(fit_to_json(fit));
  if (const auto& [classes, rows] = diagnostics.confusion; !rows.empty())
    json["confusion"] = {{"classes", classes}, {"rows", rows}};
  return json;
}

Diagnostics diagnostics_from_json(const Json& json, const Features& features) {
  Diagnostics diagnostics{.scored_on = json.at("scored_on").get<std::string>(),
                          .baseline = json.at("baseline").get<Metrics>(),
                          .calibration = outcomes_from_json(json.at("calibration"))};
  const size_t targets = features.targets.size();
  if (features.task == Task::regression) {
    for (const Json& fit : json.at("fits")) diagnostics.fits.push_back(fit_from_json(fit));
    require(diagnostics.fits.size() == std::min(targets, FitGrid::kMostTargets),
            "the diagnostics do not fit the targets");
  } else if (targets == 1) {
    diagnostics.confusion = confusion_from_json(json.at("confusion"), features.classes().size());
  }
  read_later_plots(json, features, diagnostics);
  return diagnostics;
}

}  // namespace manyfit
