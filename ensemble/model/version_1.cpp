#include "ensemble/model/version_1.hpp"

#include <cmath>

#include "ensemble/model/untrusted_json.hpp"

namespace manyfit {
namespace {

double real_or_nan(const Json& json) { return unless_null<double>(json).value_or(NAN); }

void convert_members(const Json& members, ModelFigures& figures) {
  for (const std::string field : {"id", "settings", "stack", "epochs", "best_epoch", "valid_rows", "curve_points"}) {
    for (const Json& value : members.at(field))
      figures.integers["members." + field].push_back(value.is_null() ? -1 : count_from<int64_t>(value));
  }
  for (const std::string field : {"train_loss", "valid_loss", "share"}) {
    for (const Json& value : members.at(field)) figures.reals["members." + field].push_back(real_or_nan(value));
  }
  for (const Json& name : members.at("status")) {
    const auto status = parse_choice<Status>("a status", name.get<std::string>());
    figures.integers["members.status"].push_back(static_cast<int64_t>(status));
    figures.integers["members.refitted"].push_back(0);
  }
}

/// Each column of the rows under `key` becomes a list.
void convert_diagnostics(const Json& diagnostics, const char* key, const std::vector<std::string>& columns,
                         ModelFigures& figures) {
  if (!diagnostics.contains(key)) return;
  for (const Json& row : diagnostics.at(key)) {
    for (size_t i = 0; i < columns.size(); ++i)
      figures.reals["diagnostics." + columns[i]].push_back(real_or_nan(row.at(i)));
  }
}

}  // namespace

ModelFigures figures_of_version_1(const Json& metadata) {
  ModelFigures figures;
  convert_members(metadata.at("members"), figures);
  metadata.at("noise").get_to(figures.reals["noise"]);
  for (const Json& scores : metadata.at("conformal").at("scores")) {
    figures.integers["conformal.counts"].push_back(static_cast<int64_t>(scores.size()));
    for (const Json& score : scores) figures.reals["conformal.scores"].push_back(score.get<double>());
  }
  if (metadata.contains("diagnostics")) {
    convert_diagnostics(metadata.at("diagnostics"), "target_scores", {"rmse", "r2"}, figures);
    convert_diagnostics(metadata.at("diagnostics"), "tallies", {"actual", "predicted", "correct"}, figures);
  }
  return figures;
}

}  // namespace manyfit
