#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ensemble/options/metric_names.hpp"
#include "ensemble/run/run.hpp"
#include "ensemble/search/space.hpp"

namespace manyfit {

class Trials;

/// Gives shares to members of these trials, which come with the best first.
using Selection = std::function<void(Trials& trials, std::span<const size_t> order)>;

/// The trials of one sweep, and the moves that a search makes with them. A trial is known by its number.
class Trials {
 public:
  Trials(Table table, const Options& options, const Callbacks& callbacks);
  /// The tuned recipe's own trials, in a run of `train` with these options. Each has as many members as that run would.
  Trials(std::unique_ptr<Run> run, Options options);

  const Options& options() const { return given_; }
  const Space& space() const { return space_; }
  const MetricField& metric() const { return metric_; }
  const SearchSettings& settings() const { return settings_; }
  Run& run() { return *run_; }
  size_t size() const { return records_.size(); }
  const TrialRecord& operator[](size_t trial) const { return records_[trial]; }
  /// Each of its splits, as many times over as there are seeds.
  std::vector<size_t> members_of(size_t trial) const;
  /// The epochs that a trial has to go in all.
  int epochs_of(size_t trial) { return run_->model().members[trial * members_each_].settings->epochs; }

  /// The most rows of a split that a trial is scored on, which only very many classes or targets make few.
  size_t rows_to_score() const;

  /// Refuses them all if one is wrong, or if their weights would not fit in memory.
  std::vector<size_t> add(const std::vector<Settings>& proposals, bool pauses);
  /// Once all are added: goes on from the checkpoint, if the options say so.
  void start();
  /// The stages of the search that are behind it.
  int& stage() { return run_->search().stage; }
  /// Takes trials through this fraction of their epochs, and scores them.
  void train(std::span<const size_t> trials, double fraction = 1);
  std::vector<size_t> ranked(std::vector<size_t> trials) const;
  void prune(size_t trial);
  /// Whether it was pruned, be it for having diverged.
  bool is_cut(size_t trial) { return run_->search().cut.contains(trial); }
  /// Each member becomes a copy of the parent's member on the same fold, and goes on with `settings`.
  void inherit(size_t trial, size_t parent, const Settings& settings);

  /// Selects the members, and hands over the model.
  Ensemble finish(std::string_view search, const Selection& mix);

  Options complete_options_of(const Settings& settings) const { return run_->table().completed(options_of(settings)); }

 private:
  /// As `train` would be given them to make this trial.
  Options options_of(const Settings& settings) const;
  void score(std::span<const size_t> trials);

  Options given_;
  Space space_;
  SearchSettings settings_;
  std::unique_ptr<Run> run_;
  const MetricField& metric_;
  size_t members_each_;
  size_t most_values_ = 1 << 23;       ///< that a member is scored on
  std::vector<TrialRecord>& records_;  ///< in the run, which a checkpoint saves
};

}  // namespace manyfit
