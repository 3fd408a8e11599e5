#include "ensemble/training/assessment/assess.hpp"

#include <algorithm>

#include "ensemble/options/division.hpp"
#include "ensemble/prediction/intervals.hpp"
#include "ensemble/training/assessment/baseline.hpp"
#include "ensemble/training/assessment/diagnose.hpp"
#include "ensemble/training/assessment/tempering.hpp"
#include "ensemble/training/stand_ins.hpp"
#include "ensemble/training/where.hpp"

namespace manyfit {
namespace {

Verdicts judge_with_all(const Job& job, const Model& model, const RowList& rows, const Heed& heed) {
  Predictor predictor(model, scoring_request(job.options(), model));
  return judge(predictor, job.dataset(), view_of(rows), heed);
}

/// The errors are those of each row's own judges, in units of the whole ensemble's spread. New rows will meet the
/// whole, so its own errors are a floor: it may be worse than the judges, or fall on the other side of tied targets.
Conformal calibrate_on_validation(const Job& job, const Model& model, const Budget& budget) {
  constexpr size_t kValues = 1 << 22;
  const size_t enough = std::clamp<size_t>(kValues / Head(model.features).width, 2'000, 20'000);
  const size_t of_each_split = std::min(enough, budget.most_rows) * job.options().repeats / job.splits().size() + 1;
  const HeldOutVerdicts held_out = judge_held_out(job, model, {of_each_split, budget.heed});
  const Forecasts of_judges = forecasts_of(model, held_out.verdicts.mixture);
  const Verdicts verdicts = judge_with_all(job, model, held_out.rows, budget.heed);
  const Forecasts whole = forecasts_of(model, verdicts.mixture);
  Conformal conformal{false, conformal_scores(model.features, of_judges, whole, verdicts.truth)};
  for (size_t target = 0; const auto& floor : conformal_scores(model.features, whole, whole, verdicts.truth)) {
    std::vector<double>& scores = conformal.scores[target++];
    std::ranges::transform(scores, floor, scores.begin(), std::ranges::max);
  }
  return conformal;
}

Conformal calibrate_intervals(const Job& job, const Model& model, bool validated, const Budget& budget) {
  if (job.calibration_rows().empty()) return validated ? calibrate_on_validation(job, model, budget) : Conformal();
  const Verdicts verdicts = judge_with_all(job, model, job.calibration_rows(), budget.heed);
  const Forecasts forecasts = forecasts_of(model, verdicts.mixture);
  const bool rows_are_alike = !job.options().group && !is_in_time(job.options());
  return {rows_are_alike, conformal_scores(model.features, forecasts, forecasts, verdicts.truth)};
}

void keep_diagnostics(const Job& job, Model& model, const char* name, const RowList& rows, const Verdicts& verdicts) {
  model.diagnostics = diagnose(model.features, forecasts_of(model, verdicts.mixture), verdicts.truth);
  model.diagnostics->scored_on = name;
  model.diagnostics->baseline = score_baseline(job, rows, verdicts.truth);
}

}  // namespace

void forget_assessment(const Job& job, Model& model) {
  const double given = job.options().temperature.value_or(1);
  model.temperature = given > 0 ? given : 1;
  model.logit_shifts.clear();
  model.noise.assign(model.features.task == Task::regression ? model.features.targets.size() : 0, 1);
  model.conformal = {};
  model.evaluations.clear();
  model.diagnostics.reset();
  model.out_of_fold = {};
}

HeldOutVerdicts fit_spread(const Job& job, Model& model, const Budget& budget) {
  constexpr int kRounds = 3;
  forget_assessment(job, model);
  const bool fits = job.options().temperature == 0 && job.validates();
  bool sharpens = false;
  // The fit tempers each row's mixture, and the model each member. Where those differ, another round mends the rest.
  for (int round = 0; fits && round < kRounds; ++round) {
    const HeldOutVerdicts held_out = judge_held_out(job, model, budget);
    const TemperingFit fit = fit_tempering(held_out.verdicts, model);
    if (round == 0) sharpens = fit.sharpens;
    if (!fit.matters || !held_out.mixes) break;
  }
  HeldOutVerdicts held_out = judge_held_out(job, model, budget);
  model.noise = fit_noise(forecasts_of(model, held_out.verdicts.mixture), held_out.verdicts.truth);

  // Stand-ins that few rows chose are often far too sure, and need the tempering that they were scored with. The mean
  // of members at their best epochs is not, and would be flattened by it.
  const auto has_chosen = [](const TrainedMember& member) { return member.best_epoch && !member.held_out.empty(); };
  if (fits && !sharpens && std::ranges::any_of(model.members, has_chosen)) {
    model.temperature = 1;
    model.logit_shifts.clear();
  }
  return held_out;
}

void assess(const Job& job, Model& model, const Budget& budget) {
  HeldOutVerdicts held_out = fit_spread(job, model, budget);
  model.conformal = calibrate_intervals(job, model, held_out.validated, budget);

  const char* name = held_out.validated ? "valid" : "train";
  Evaluation& scores = model.evaluations[name] = summarize(model, held_out.verdicts);
  scores.used_for_selection = model.leaderboard.trials.size() > 1 || model.leaderboard.keep == name_of(Keep::greedy) ||
                              std::ranges::any_of(model.members, [](const TrainedMember& member) {
                                return member.share > 0 && is_flattered(member);
                              });
  if (job.test_rows().empty()) {
    keep_diagnostics(job, model, name, held_out.rows, held_out.verdicts);
  } else {
    const Verdicts tested = judge_with_all(job, model, job.test_rows(), budget.heed);
    model.evaluations["test"] = summarize(model, tested, usual_interval(model));
    keep_diagnostics(job, model, "test", job.test_rows(), tested);
  }
  if (!held_out.validated) return;
  for (uint32_t& row : held_out.rows) row = job.position_of(row);
  model.out_of_fold = {job.validation_table_rows(), std::move(held_out.rows),
                       std::make_shared<Mixture>(std::move(held_out.verdicts.mixture))};
}

}  // namespace manyfit
