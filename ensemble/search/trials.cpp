#include "ensemble/search/trials.hpp"

#include <algorithm>
#include <cmath>

#include <manyfit/detail/own_code.hpp>

#include "ensemble/assessment/conclusion.hpp"
#include "ensemble/options/operations.hpp"
#include "ensemble/run/warnings.hpp"
#include "ensemble/search/selection.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

/// Checked, and with rows to rank on that are the same for all trials.
Options for_sweep(Options options) {
  options = checked(std::move(options));
  if (options.per) {
    refuse(
        "⟦per⟧ is for train: a sweep ranks its trials on one table. Sweep without it, or on one group's rows, and "
        "train with the best settings.");
  }
  if (options.time_budget)
    refuse("⟦time_budget⟧ is for train. To fill a time, give a sweep many ⟦trials⟧ and a ⟦time_limit⟧.");
  for (const auto& [name, length] : list_lengths(options)) {
    if (length > 1) refuse("In a sweep, {} takes one value. For several, use ⟦vary={}=A/B⟧.", setting(name), name);
  }
  if (!options.valid && !has_folds(options)) options.valid = 0.2;
  if (options.bootstrap && options.valid.fraction == 0 && !has_folds(options)) {
    refuse("Rows out of the bag differ between trials, so a sweep with ⟦bootstrap⟧ needs ⟦valid⟧ or ⟦folds⟧.");
  }
  options.internal.members_alike = true;
  // A member that has stopped could not use what it copies.
  if (options.search == name_of(Search::pbt) && !options.patience) options.patience = 0;
  return options;
}

bool fits(const MetricField& metric, const Features& features) {
  if (metric.value == &Metrics::pinball) return features.objective.link() == Link::quantiles;
  if (metric.value == &Metrics::deviance) return has_log_link(features.objective.loss);
  return metric.is_for(features.task) && metric.better != Better::neither;
}

const MetricField& metric_of(const Options& options, const Features& features) {
  if (features.own_loss.graph && !options.metric) return kOwnLoss;
  const std::string name = options.metric.value_or(features.usual_metric());
  const MetricField& metric = kMetricFields[find_choice("⟦metric⟧", name, metric_names())];
  if (!fits(metric, features)) {
    const auto suits = [&](const MetricField& field) { return fits(field, features); };
    const auto fitting = collect_if<std::string_view>(kMetricFields, suits, &MetricField::name);
    refuse("⟦metric={}⟧ is not for {} with the loss {}: choose {}.", name, name_of(features.task),
           name_of(features.objective.loss), list_choices(fitting));
  }
  return metric;
}

/// A trial with a score ranks before one without, one that lasted before one pruned sooner, and then the better score.
bool ranks_before(const TrialRecord& a, const TrialRecord& b, const MetricField& metric) {
  const auto key = [&](const TrialRecord& trial) {
    const bool pruned = trial.status == Status::pruned;
    const double score = trial.score.value_or(0);
    return std::tuple(!trial.score, trial.status == Status::diverged, pruned, pruned ? -trial.epochs_trained : 0,
                      metric.higher_is_better() ? -score : score, trial.trial);
  };
  return key(a) < key(b);
}

}  // namespace

Trials::Trials(Table table, const Options& options, const Callbacks& callbacks)
    : given_(detail::with_stack_files(for_sweep(options))),
      space_(given_.vary, given_.seed),
      settings_(resolve(given_)),
      run_(std::make_unique<Run>(std::move(table), given_, callbacks, true)),
      metric_(metric_of(given_, run_->model().features)),
      members_each_(size_t{run_->model().folds} * given_.members.value_or(1)),
      records_(run_->search().trials) {
  const Features& features = run_->model().features;
  const TrainingData& data = run_->table().data();
  for (const Split& split : data.splits) {
    const Truth truth(features, data.arrays, view_of(scoring_rows(split, rows_to_score())));
    const std::vector<double> guess(truth.rows * Head(features).width, 0.5);
    if (&metric_ != &kOwnLoss && std::isnan(score_by(metric_, features, guess, truth))) {
      refuse(
          "⟦metric={}⟧ needs targets that differ within the validation rows of every fold. Choose another metric, or "
          "hold out more rows.",
          metric_.name);
    }
  }
  if (!data.validates())
    run_->monitor().tell("Without validation rows, trials are ranked on training rows, which favours overfitting.");
}

Trials::Trials(std::unique_ptr<Run> run, Options options)
    : given_(std::move(options)),
      space_({}, given_.seed),
      run_(std::move(run)),
      metric_(metric_of(given_, run_->model().features)),
      members_each_(run_->table().options().members.value_or(0)),
      most_values_((1 << 20) / run_->model().folds),  // they are few, and scoring must not delay a stop
      records_(run_->search().trials) {}

std::vector<size_t> Trials::members_of(size_t trial) const { return indices(members_each_, trial * members_each_); }

size_t Trials::rows_to_score() const {
  return std::max<size_t>(most_values_ / Head(run_->table().features()).width, 256);
}

Options Trials::options_of(const Settings& settings) const {
  return with_settings(without_sweep(given_), settings, resolve(run_->table().options()).hidden);
}

std::vector<size_t> Trials::add(const std::vector<Settings>& proposals, bool pauses) {
  const size_t total = records_.size() + proposals.size();
  if (total > kMaxTrials || total * members_each_ > kMaxMembers) {
    refuse("{} trials of {} members each are too many: a model holds {} trials and {} members.", total, members_each_,
           kMaxTrials, kMaxMembers);
  }
  const auto options =
      collect<Options>(proposals, [&](const Settings& settings) { return complete_options_of(settings); });
  const std::vector<size_t> members = run_->enrol(options, members_each_, pauses);

  std::vector<size_t> trials;
  for (size_t i = 0; i < proposals.size(); ++i) {
    trials.push_back(records_.size());
    records_.push_back({static_cast<int>(trials.back()), proposals[i],
                        run_->model().members[members[i * members_each_]].id, static_cast<int>(members_each_)});
    if (settings_.search == Search::pbt) records_.back().lineage = {{0, records_.back().trial, proposals[i]}};
  }
  return trials;
}

void Trials::start() {
  // A search may have changed its trials' settings.
  const std::span stored = run_->stored_trials();
  for (size_t trial = 0; stored.size() == records_.size() && trial < stored.size(); ++trial) {
    if (stored[trial].lineage.size() < 2) continue;
    const Options options = complete_options_of(stored[trial].settings);
    for (const size_t member : members_of(trial)) run_->enrolment().reassign(member, options);
  }
  run_->resume();
  run_->require_same_on_all_ranks();
}

void Trials::train(std::span<const size_t> trials, double fraction) {
  std::vector<size_t> members;
  for (const size_t trial : trials) std::ranges::copy(members_of(trial), std::back_inserter(members));
  run_->train(members, fraction);
  score(trials);
}

void Trials::score(std::span<const size_t> trials) {
  Model& model = run_->model();
  std::vector<size_t> usable;
  for (const size_t trial : trials) {
    std::ranges::copy_if(members_of(trial), std::back_inserter(usable),
                         [&](size_t member) { return !model.members[member].weights.empty(); });
  }
  std::vector<double> scores(model.members.size(), NAN);
  const auto take = [&](size_t member, std::span<const double> forecasts, const Truth& truth) {
    scores[member] = score_by(metric_, model.features, forecasts, truth);
  };
  attempt(
      model, run_->monitor(), [&] { predict_held_out(model, run_->scoring(rows_to_score()), usable, take); },
      "Some trials have no score");
  world().broadcast(scores);  // unlike processors round differently, and all ranks must rank alike

  for (const size_t trial : trials) {
    TrialRecord& record = records_[trial];
    std::vector<double> own;
    record.status = Status::stopped;
    record.epochs_trained = 0;
    for (const size_t member : members_of(trial)) {
      own.push_back(scores[member]);
      const Status status = model.members[member].status;
      if (record.status != Status::diverged && status != Status::stopped) record.status = status;
      record.epochs_trained = std::max(record.epochs_trained, model.members[member].epochs);
    }
    const Distribution distribution = distribution_of(std::move(own));
    record.score = std::isfinite(distribution.mean) ? std::optional(distribution.mean) : std::nullopt;
    record.std = record.score && members_each_ > 1 ? std::optional(distribution.std) : std::nullopt;
  }
}

std::vector<size_t> Trials::ranked(std::vector<size_t> trials) const {
  std::ranges::sort(trials, [&](size_t a, size_t b) { return ranks_before(records_[a], records_[b], metric_); });
  return trials;
}

void Trials::prune(size_t trial) {
  run_->search().cut.insert(trial);
  records_[trial].status = std::max(records_[trial].status, Status::pruned);
  for (const size_t position : members_of(trial)) {
    MemberState& member = run_->model().members[position];
    member.status = std::max(member.status, Status::pruned);
    member.ended = true;
    member.weights = std::vector<float>();
    member.stand_ins = std::vector<float>();
    member.parked.clear();
    run_->monitor().note(position, 1, member.status == Status::diverged ? NAN : member.valid_loss.value_or(NAN), true);
  }
}

void Trials::inherit(size_t trial, size_t parent, const Settings& settings) {
  const Options options = complete_options_of(settings);
  for (size_t i = 0; i < members_each_; ++i)
    run_->enrolment().inherit(trial * members_each_ + i, parent * members_each_ + i, options);
  TrialRecord copy = records_[parent];
  copy.trial = records_[trial].trial;
  copy.first_id = records_[trial].first_id;
  copy.settings = settings;
  copy.lineage.push_back({copy.epochs_trained, copy.trial, settings});
  records_[trial] = std::move(copy);
}

Ensemble Trials::finish(std::string_view search, const Selection& mix) {
  if (records_.empty()) refuse("No trial has been run, so there is nothing to choose from.");
  run_->monitor().report();
  Model& model = run_->model();
  account_for_failures(model.members, model.features.scale, run_->monitor());
  const std::vector<size_t> order = ranked(indices(records_.size()));
  select_members(*this, order, mix);
  run_->monitor().agree_on_stopping();

  Options winner = options_of(records_[order.front()].settings);
  if (winner.per_device_batch) {  // so that the command means the same on any devices
    const Options global = run_->table().completed(winner);
    winner.batch_size = global.batch_size;
    winner.lr = global.lr;
    winner.per_device_batch.reset();
    winner.lr_scaling.reset();
  }
  // Another trial's network may be why a table's columns were arranged.
  if (const auto& arranged = model.features.arrangement; arranged && arranged->shape.size() == 1)
    winner.input_shape = arranged->shape;
  winner.members = members_each_;
  winner.first_id = records_[order.front()].first_id;
  winner.time_limit = winner.memory_limit = std::nullopt;
  winner.threads = 0;
  winner.oof = winner.checkpoint = "";
  winner.checkpoint_every.reset();
  winner.resume = false;
  Leaderboard leaderboard{std::string(search),
                          std::string(metric_.name),
                          name_of(settings_.keep),
                          run_->table().data().validates() ? "valid" : "train",
                          {},
                          to_arguments(winner)};
  for (const size_t trial : order) {
    TrialRecord& record = leaderboard.trials.emplace_back(records_[trial]);
    for (const size_t member : members_of(trial)) record.share += model.members[member].share;
  }
  return to_ensemble(run_->finish(std::move(leaderboard)));
}

}  // namespace manyfit
