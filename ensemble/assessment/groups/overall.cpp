#include "ensemble/assessment/groups/overall.hpp"

#include "ensemble/assessment/diagnose.hpp"
#include "ensemble/assessment/profiles.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// A regression's groups have the same levels, each with how often it held.
std::vector<Outcome> pooled_calibration(std::span<const ScoredGroup> groups) {
  std::vector<Outcome> all;
  for (const ScoredGroup& group : groups) {
    const std::vector<Outcome>& own = group.model->diagnostics->calibration;
    all.resize(std::max(all.size(), own.size()));
    for (size_t i = 0; i < own.size(); ++i)
      all[i] = {own[i].claimed, all[i].observed + own[i].observed * own[i].rows, all[i].rows + own[i].rows};
  }
  for (Outcome& level : all) level.observed /= level.rows;
  return all;
}

/// One group that lacks its linear model leaves the whole without.
LinearBaseline pooled_linear(const Model& whole, std::span<const ScoredGroup> groups) {
  if (whole.features.targets.size() > 1)
    return {.note = "Groups with several targets have no baselines over all rows."};
  LinearBaseline all;
  std::vector<Metrics> each;
  for (const ScoredGroup& group : groups) {
    const LinearBaseline& own = group.model->diagnostics->linear;
    if (!own.metrics) return own;
    if (!own.note.empty()) all.note = "To save time, the linear models of large groups learned from a sample.";
    each.push_back(*own.metrics);
  }
  all.metrics = pooled_metrics(whole, groups, each);
  return all;
}

Diagnostics pooled_diagnostics(const Model& whole, std::span<const ScoredGroup> groups) {
  const ScoredRows rows = pooled_rows(whole.features, groups);
  Diagnostics all = diagnose(whole.features, forecasts_of(whole, rows.mixture, rows.thresholds), rows.truth);
  all.baseline = pooled_metrics(
      whole, groups, collect<Metrics>(groups, [](const ScoredGroup& own) { return own.model->diagnostics->baseline; }));
  all.linear = pooled_linear(whole, groups);
  const auto with_data = [](const ScoredGroup& own) {
    return ScoredData{own.model->features, own.data, own.rows, forecasts_of(*own.model, own.scored.mixture),
                      own.scored.truth};
  };
  add_profiles(collect<ScoredData>(groups, with_data), all);
  if (whole.features.task == Task::classification) return all;
  all.calibration = pooled_calibration(groups);
  for (size_t target = 0; target < all.target_scores.size(); ++target) {
    const Metrics own = pooled_for_target(whole, groups, target);
    all.target_scores[target] = {own.rmse, own.r2};
  }
  return all;
}

}  // namespace

void assess_overall(Model& whole, const PreparedGroups& prepared,
                    const std::map<std::string, std::vector<ScoredGroup>>& by_rows) {
  const char* scored_on = nullptr;
  for (const char* name : {by_rows.contains("valid") ? "valid" : "train", "test"}) {
    if (!by_rows.contains(name)) continue;
    Evaluation& all = whole.evaluations[name] = pooled_evaluation(whole, by_rows.at(name));
    all.members.clear();
    size_t in_groups = 0;
    for (const ScoredGroup& group : by_rows.at(name)) in_groups += group.model->features.rows;
    const std::optional<size_t> given = prepared.rows_given_for(name);
    all.rows_left_out = given ? *given - all.rows : whole.features.rows - in_groups;
    scored_on = name;
  }
  if (scored_on == nullptr) return;
  whole.diagnostics = pooled_diagnostics(whole, by_rows.at(scored_on));
  whole.diagnostics->scored_on = scored_on;
}

}  // namespace manyfit
