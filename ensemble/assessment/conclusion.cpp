#include "ensemble/assessment/conclusion.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <manyfit/detail/atomic_file.hpp>

#include "ensemble/assessment/assess.hpp"
#include "ensemble/assessment/balance.hpp"
#include "ensemble/prediction/prediction.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "lib/io/csv/writer.hpp"

namespace manyfit {
namespace {

/// The multiply-adds, or their like, for one validation row of each split, whose every output is then gone over many
/// times.
double cost_of_assessing(const Model& model) {
  constexpr double kPerOutput = 5000;
  const auto splits = static_cast<double>(std::min<size_t>(model.folds, model.members.size()));
  return cost_of_predicting(model) + kPerOutput * splits * static_cast<double>(model.features.outputs());
}

/// Weighing each row by its precision favours the small values of a skewed amount.
void warn_of_imbalance(const Model& model, Monitor& monitor) {
  constexpr double kLeastBalance = 0.9;
  if (model.features.log_target()) return;  // medians are not meant to add up
  const double balance = model.evaluations.at(model.diagnostics->scored_on).metrics.balance.value_or(1);
  if (traits_of(model.features.objective.loss).aim != Aim::precision_weighted_mean || balance >= kLeastBalance) return;
  monitor.tell(
      "The predictions add up to only {:.0f}% of the targets: the Gaussian loss passes over the large "
      "values of a skewed amount. ⟦loss=gamma⟧, tweedie or mse keeps the total.",
      100 * balance);
}

/// Past its time limit, a run spends on what follows only a small part of the work that it trained for. One that has
/// ended with a checkpoint takes all it needs, so that its model does not depend on where it was stopped before.
double work_to_spare(const World& ranks, bool has_checkpoint, const Monitor& monitor) {
  constexpr double kWorkInASecond = 10 * kQuickWork;
  const double past_the_limit = std::max(5 * kQuickWork, monitor.work_done() / 10);
  if (monitor.stopped()) return past_the_limit;
  if (has_checkpoint) return INFINITY;
  return past_the_limit + kWorkInASecond * ranks.agree(monitor.seconds_left());
}

void balance_and_assess(Model& model, Scoring scoring, const Holdout& holdout, const Conclusion& wanted,
                        Monitor& monitor) {
  scoring.check_cancel = monitor.listen();
  const double spare = work_to_spare(scoring.data.row_holders(), wanted.has_checkpoint, monitor) / wanted.models;
  const double cost_of_balancing = cost_of_predicting(model) * static_cast<double>(scoring.data.arrays.rows);
  if (wanted.balances && (!monitor.stopped() || spare >= cost_of_balancing)) {
    balance_members(model, scoring);
  } else if (wanted.balances && has_log_link(model.features.objective.loss)) {
    monitor.tell("So as to keep the time limit, the members were not rescaled to their totals. See `balance`.");
  }

  constexpr double kLeastRows = 128;
  Scoring in_time = scoring;
  if (!wanted.scores_all_rows)
    in_time.most_rows = static_cast<size_t>(std::clamp(spare / cost_of_assessing(model), kLeastRows, 1e15));
  if (in_time.most_rows < scoring.data.splits.front().valid.size())
    monitor.tell("So as to keep the time limit, only some of the validation rows were scored.");
  assess(model, in_time, holdout, wanted.temperature);
  warn_of_imbalance(model, monitor);
  if (!monitor.stopped() && model.leaderboard.trials.empty()) shrink_stand_ins(model, scoring);
}

void write_out_of_fold(const Model& model, const std::filesystem::path& path, Monitor& monitor,
                       const CancelCheck& check_cancel) {
  constexpr size_t kCellsAtOnce = 1 << 18;
  const size_t rows = model.out_of_fold.table_rows;
  detail::AtomicFile file(path);
  CsvWriter csv;
  const PredictionCsv columns(model.features, {}, model.features.id);
  columns.write_header(csv);
  for (size_t first = 0, block = kCellsAtOnce / columns.columns() + 1; first < rows; first += block) {
    if (check_cancel) check_cancel();
    const Prediction prediction = out_of_fold_prediction(model, {first, std::min(block, rows - first)});
    for (size_t row = 0; row < prediction.rows; ++row)
      columns.write_row(prediction, row, csv, id_at(model.out_of_fold.ids.get(), first + row));
    file.write(csv.text());
    csv.clear();
  }
  file.commit();
  if (csv.guarded() > 0) {
    monitor.tell("{} cells of {} that a spreadsheet would run as formulas were given a leading apostrophe.",
                 csv.guarded(), path.string());
  }
  if (const size_t empty = rows - model.out_of_fold.positions.size(); empty > 0) {
    monitor.tell("{} of the {} rows of {} are empty: no member validated on them.", empty, rows, path.string());
  }
}

}  // namespace

bool attempt(Model& model, Monitor& monitor, const std::function<void()>& step, std::string_view loss) {
  std::string cause;
  try {
    step();
    return true;
  } catch (const std::bad_alloc&) {
    cause = "Memory ran out after training.";
  } catch (const std::exception& error) {
    cause = error.what();
  }
  const std::string message = fmt::format("{} {}, but the trained members are whole.", cause, loss);
  monitor.tell("{}", message);
  if (model.failure.empty()) model.failure = fmt::format("{} {}.", cause, loss);
  return false;
}

void conclude(Model& model, Scoring scoring, const Holdout& holdout, const Conclusion& wanted, Monitor& monitor) {
  const double work = wanted.models * cost_of_assessing(model) * static_cast<double>(scoring.data.arrays.rows);
  constexpr const char* kLacks = "has no metrics, intervals or out-of-fold predictions";
  try {
    if (monitor.interrupted() && work > kQuickWork) throw Interrupted();  // a kill may be on its way
    const auto in_full = [&] { balance_and_assess(model, scoring, holdout, wanted, monitor); };
    if (attempt(model, monitor, in_full, fmt::format("The model {}", kLacks))) return;
    // The other ranks may not have failed, and cannot be asked to predict.
    if (scoring.data.row_holders().size() > 1) return forget_assessment(model, wanted.temperature);
  } catch (const Interrupted&) {
    monitor.tell("So as to stop at once, the model {}.", kLacks);
  }
  // Time or memory has run out. Without even these few rows, the model keeps the spread of forget_assessment().
  scoring.most_rows = 128;
  const auto in_haste = [&] { fit_spread(model, scoring, wanted.temperature); };
  attempt(model, monitor, in_haste, "The model's spread and probabilities are not calibrated");
}

void deliver_out_of_fold(Model& model, const std::filesystem::path& path, Monitor& monitor, bool may_be_interrupted) {
  const auto write = [&] {
    write_out_of_fold(model, path, monitor, may_be_interrupted ? monitor.listen() : CancelCheck());
  };
  try {
    attempt(model, monitor, write, "There is no file for ⟦oof⟧");
  } catch (const Interrupted&) {
    monitor.tell("So as to stop at once, no file was written for ⟦oof⟧.");
  }
}

}  // namespace manyfit
