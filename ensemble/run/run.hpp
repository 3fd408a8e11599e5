// One call of `train` or `sweep`. It takes the data one way, through the folders below:
//
//     table -> arrays (tabular) -> trained members (training) -> their scores (assessment) -> Model
#pragma once

#include <manyfit/ensemble.hpp>

#include "ensemble/assessment/held_out.hpp"
#include "ensemble/run/checkpoint.hpp"
#include "ensemble/run/enrolment.hpp"
#include "ensemble/run/initial_model.hpp"
#include "ensemble/tabular/prepared_table.hpp"
#include "ensemble/training/loop/trainer.hpp"

namespace manyfit {

/// All ranks must make the same calls.
class Run {
 public:
  Run(Table table, const Options& options, const Callbacks& callbacks, bool is_sweep = false);

  const PreparedTable& table() const { return table_; }
  Model& model() { return model_; }
  Monitor& monitor() { return monitor_; }
  Enrolment& enrolment() { return enrolment_; }
  SearchState& search() { return search_; }
  bool resumes() const { return stored_.has_value(); }
  /// The trials of the checkpoint that it will go on from, if any.
  std::span<const TrialRecord> stored_trials() const;
  Scoring scoring(size_t most_rows = SIZE_MAX) const;

  /// Adds `count` members for each of these complete options, or refuses them all if they would not fit in memory.
  /// `pauses` says whether members will be parked.
  std::vector<size_t> enrol(std::span<const Options> options, size_t count, bool pauses);
  /// Whether `enrol` would find the memory, on all ranks.
  bool has_room_for(std::span<const Options> options, size_t count) {
    return !world().any(!shortage(options, count, false).empty());
  }
  /// Once the members are enrolled: goes on from the checkpoint, if the options say so.
  void resume();
  /// Refuses to go on unless all ranks have the same data and options, and start from the same place.
  void require_same_on_all_ranks() const;

  /// Tells `auto` that a search will take only this fraction of the new members' epochs.
  void weigh(double fraction);
  /// Takes members through this fraction of their epochs, with checkpoints on the way.
  void train(const std::vector<size_t>& members, double fraction = 1);

  /// Once members have their shares: refits, balances and assesses them, and writes any out-of-fold file.
  Model finish(Leaderboard leaderboard = {});

 private:
  /// Why such members would not fit in memory; empty if they would.
  std::string shortage(std::span<const Options> options, size_t count, bool pauses);
  CheckpointHeader header() const;
  void expect_new_members();
  void read_checkpoint();
  void save_checkpoint();
  void refit();
  void conclude_members();

  Monitor monitor_;
  Spelling given_;  ///< the options that bear on the result
  RunSettings settings_;
  std::optional<Checkpoint> stored_;
  InitialModel initial_;
  PreparedTable table_;
  Model model_;
  Enrolment enrolment_;
  Trainer trainer_;
  SearchState search_;
  std::optional<uint32_t> checksum_of_code_;
  bool has_checkpoint_ = false;  ///< whether the file holds this run
};

}  // namespace manyfit
