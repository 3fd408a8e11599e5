#include "ensemble/model/diagnostics.hpp"

#include <algorithm>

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

}  // namespace

Json diagnostics_to_json(const Diagnostics& diagnostics) {
  Json json{{"scored_on", diagnostics.scored_on},
            {"baseline", diagnostics.baseline},
            {"calibration", outcomes_to_json(diagnostics.calibration)}};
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
  return diagnostics;
}

}  // namespace manyfit
