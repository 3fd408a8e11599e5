#include "ensemble/training/finish.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include <manyfit/detail/atomic_file.hpp>

#include "ensemble/options/option_text.hpp"
#include "ensemble/prediction/prediction.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "ensemble/training/baseline.hpp"
#include "ensemble/training/diagnose.hpp"
#include "ensemble/training/held_out.hpp"
#include "ensemble/training/temperature.hpp"
#include "ensemble/training/where.hpp"
#include "lib/core/fail.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/csv/writer.hpp"

namespace manyfit {
namespace {

std::string list_ids(const std::vector<int>& ids) {
  constexpr size_t kMostNamed = 20;
  const std::string named = fmt::format("{}", fmt::join(std::span(ids).first(std::min(ids.size(), kMostNamed)), ", "));
  return ids.size() <= kMostNamed ? named : fmt::format("{} and {} more", named, ids.size() - kMostNamed);
}

void write_out_of_fold(const Model& model, const std::filesystem::path& path, Monitor& monitor) {
  const Prediction prediction = out_of_fold_prediction(model);
  detail::AtomicFile file(path);
  CsvWriter csv;
  const PredictionCsv columns(model.features);
  columns.write_header(csv);
  for (size_t row = 0; row < prediction.rows; ++row) {
    columns.write_row(prediction, row, csv);
    file.write(csv.text());
    csv.clear();
  }
  file.commit();
  if (const size_t empty = prediction.rows - model.out_of_fold.positions.size(); empty > 0) {
    monitor.notify(fmt::format("{} of the {} rows of {} are empty: no member validated on them.", empty,
                               prediction.rows, path.string()));
  }
}

void name_all_devices(Model& model) {
  if (world().size() == 1) return;
  const std::string own = fmt::format("{}", fmt::join(std::exchange(model.devices, {}), ","));
  for (int rank = 0; rank < world().size(); ++rank) {
    std::string names = own;
    world().broadcast(names, rank);
    for (const std::string& name : split(names, ',')) model.devices.push_back(fmt::format("rank{}/{}", rank, name));
  }
}

Verdicts judge_with_all(const Job& job, const Model& model, const RowList& rows) {
  Predictor predictor(model, backend_request(job.options()));
  return judge(predictor, job.dataset(), view_of(rows));
}

Conformal calibrate_intervals(const Job& job, const Model& model, const HeldOutVerdicts& held_out) {
  if (!job.calibration_rows().empty()) {
    const Verdicts verdicts = judge_with_all(job, model, job.calibration_rows());
    const Forecasts forecasts = forecasts_of(model, verdicts.mixture);
    const Options& options = job.options();
    const bool rows_are_alike = !options.group && !options.time_order && !options.time_column;
    return calibrate(forecasts, forecasts, verdicts.truth, rows_are_alike);
  }
  if (!held_out.validated) return {};
  const Forecasts honest = forecasts_of(model, held_out.verdicts.mixture);
  const bool all_judged = job.splits().size() == 1 && !job.splits()[0].valid.empty();
  if (all_judged || model.features.task == Task::classification)
    return calibrate(honest, honest, held_out.verdicts.truth, false);
  const Verdicts whole = judge_with_all(job, model, held_out.rows);
  return calibrate(honest, forecasts_of(model, whole.mixture), held_out.verdicts.truth, false);
}

/// Fits what no prediction can do without, the temperature and the noise, on up to `most_rows` of each split.
HeldOutVerdicts fit_spread(const Job& job, Model& model, size_t most_rows) {
  if (const double temperature = job.options().temperature.value_or(1); temperature > 0) {
    model.temperature = temperature;
  } else if (job.validates()) {
    fit_temperature(job, model, most_rows);
  }
  HeldOutVerdicts held_out = judge_held_out(job, model, most_rows);
  model.noise = fit_noise(forecasts_of(model, held_out.verdicts.mixture), held_out.verdicts.truth);
  return held_out;
}

void keep_diagnostics(const Job& job, Model& model, const char* name, const RowList& rows, const Verdicts& verdicts) {
  model.diagnostics = diagnose(model.features, forecasts_of(model, verdicts.mixture), verdicts.truth);
  model.diagnostics->scored_on = name;
  model.diagnostics->baseline = score_baseline(job, rows, verdicts.truth);
}

/// Whether it could take more than a fraction of a second.
bool is_slow_to_assess(const Job& job, const Model& model) {
  constexpr double kMultiplyAdds = 2e9;
  size_t parameters = 0;
  for (const TrainedMember& member : model.members) parameters += member.weights.size();
  return static_cast<double>(parameters) * static_cast<double>(job.dataset().rows) > kMultiplyAdds;
}

}  // namespace

void account_for_failures(Roster& roster) {
  std::vector<int> diverged;
  size_t unstarted = 0;
  size_t usable = 0;
  int most_epochs = 0;
  for (TrainedMember& member : roster.model().members) {
    if (member.status == Status::diverged) {
      diverged.push_back(member.id);
    } else if (!member.weights.empty()) {
      ++usable;
      most_epochs = std::max(most_epochs, member.epochs);
    } else if (member.status == Status::stopped) {
      ++unstarted;
    }
  }
  const std::string way_out =
      fmt::format("Try a lower --lr or --clip 1{}.",
                  roster.model().features.scale == Scale::standard || roster.model().features.scale == Scale::smooth
                      ? ""
                      : ", or --scale standard if the table has large values");
  if (usable == 0) fail("Every member diverged: the loss grew without bound. {}", way_out);
  if (diverged.size() == 1) {
    roster.monitor().notify(fmt::format("Member {} diverged and is left out. {}", diverged[0], way_out));
  } else if (!diverged.empty()) {
    roster.monitor().notify(fmt::format("Members {} diverged and are left out. {}", list_ids(diverged), way_out));
  }
  if (roster.monitor().stopped() && most_epochs == 0) {
    roster.monitor().notify("Training stopped before any member had done one epoch, so the model has learned little.");
  }
  if (unstarted > 0) {
    roster.monitor().notify(fmt::format("Training stopped before {} members had begun; they are left out.", unstarted));
  }
}

void share_equally(Model& model, std::vector<size_t> members) {
  std::erase_if(members, [&](size_t member) { return model.members[member].weights.empty(); });
  for (const size_t member : members) model.members[member].share = 1 / static_cast<double>(members.size());
}

void assess(const Job& job, Model& model) {
  const HeldOutVerdicts held_out = fit_spread(job, model, SIZE_MAX);
  model.conformal = calibrate_intervals(job, model, held_out);

  const char* name = held_out.validated ? "valid" : "train";
  Evaluation& scores = model.evaluations[name] = summarize(model, held_out.verdicts);
  scores.used_for_selection =
      model.leaderboard.trials.size() > 1 || model.leaderboard.keep == name_of(Keep::greedy) ||
      std::ranges::any_of(model.members, [](const TrainedMember& member) { return member.best_epoch.has_value(); });
  if (held_out.validated) {
    model.out_of_fold = {job.validation_table_rows(), {}, to_prediction(model, held_out.verdicts.mixture)};
    for (const uint32_t row : held_out.rows) model.out_of_fold.positions.push_back(job.position_of(row));
  }
  if (job.test_rows().empty()) return keep_diagnostics(job, model, name, held_out.rows, held_out.verdicts);
  const Verdicts tested = judge_with_all(job, model, job.test_rows());
  model.evaluations["test"] = summarize(model, tested, usual_interval(model));
  keep_diagnostics(job, model, "test", job.test_rows(), tested);
}

Ensemble finish(Roster& roster) {
  const Job& job = roster.job();
  Model& model = roster.model();
  model.drop_unused();
  name_all_devices(model);
  if (!model.leaderboard.trials.empty()) model.sweep_options = job.given_options();
  Monitor& monitor = roster.monitor();
  model.complete = !monitor.stopped();
  if (!model.complete && !job.options().checkpoint.empty())
    monitor.notify("Training has not reached its end. --resume goes on from the checkpoint.");
  if (monitor.interrupted() && is_slow_to_assess(job, model)) {
    constexpr size_t kFewRows = 128;  // a kill may be on its way
    fit_spread(job, model, kFewRows);
    monitor.notify("So as to stop at once, the model has no metrics, intervals or out-of-fold predictions.");
  } else {
    assess(job, model);
  }
  if (!job.options().oof.empty() && !model.out_of_fold.positions.empty() && world().rank() == 0) {
    write_out_of_fold(model, job.options().oof, monitor);
  }
  return to_ensemble(std::move(model));
}

}  // namespace manyfit
