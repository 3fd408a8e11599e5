// Model files of format version 1, which kept in their metadata what later ones keep in tensors.
#include <cmath>

#include "ensemble/model/results_json.hpp"
#include "ensemble/model/tensors.hpp"

namespace manyfit {
namespace {

double real_or_nan(const Json& json) { return unless_null<double>(json).value_or(NAN); }

void convert_members(const Json& members, ModelTensors& tensors) {
  for (const std::string field : {"id", "settings", "stack", "epochs", "best_epoch", "valid_rows", "curve_points"}) {
    for (const Json& value : members.at(field))
      tensors.integers["members." + field].push_back(value.is_null() ? -1 : count_from<int64_t>(value));
  }
  for (const std::string field : {"train_loss", "valid_loss", "share"}) {
    for (const Json& value : members.at(field)) tensors.reals["members." + field].push_back(real_or_nan(value));
  }
  for (const Json& name : members.at("status")) {
    const auto status = parse_choice<Status>("a status", name.get<std::string>());
    tensors.integers["members.status"].push_back(static_cast<int64_t>(status));
    tensors.integers["members.refitted"].push_back(0);
  }
}

/// Each column of the rows under `key` becomes a list.
void convert_diagnostics(const Json& diagnostics, const char* key, const std::vector<std::string>& columns,
                         ModelTensors& tensors) {
  if (!diagnostics.contains(key)) return;
  for (const Json& row : diagnostics.at(key)) {
    for (size_t i = 0; i < columns.size(); ++i)
      tensors.reals["diagnostics." + columns[i]].push_back(real_or_nan(row.at(i)));
  }
}

}  // namespace

ModelTensors tensors_of_version_1(const Json& metadata) {
  ModelTensors tensors;
  convert_members(metadata.at("members"), tensors);
  metadata.at("noise").get_to(tensors.reals["noise"]);
  for (const Json& scores : metadata.at("conformal").at("scores")) {
    tensors.integers["conformal.counts"].push_back(static_cast<int64_t>(scores.size()));
    for (const Json& score : scores) tensors.reals["conformal.scores"].push_back(score.get<double>());
  }
  if (metadata.contains("diagnostics")) {
    convert_diagnostics(metadata.at("diagnostics"), "target_scores", {"rmse", "r2"}, tensors);
    convert_diagnostics(metadata.at("diagnostics"), "tallies", {"actual", "predicted", "correct"}, tensors);
  }
  return tensors;
}

}  // namespace manyfit
