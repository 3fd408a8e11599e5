#pragma once

#include <array>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "ensemble/model/model.hpp"
#include "ensemble/options/option_table.hpp"
#include "ensemble/training/job.hpp"
#include "ensemble/training/monitor.hpp"
#include "ensemble/training/stand_ins.hpp"
#include "lib/engine/backend.hpp"
#include "lib/engine/weighing.hpp"

namespace manyfit {

/// What the loop between segments knows of a member.
struct Standing {
  static constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
  static constexpr std::array kParked{Part::weights, Part::first_moment, Part::second_moment, Part::best_weights};

  bool ended = false;
  double train_loss = kNone;  ///< over the epoch of the weights that are kept
  double valid_loss = kNone;  ///< of those weights
  int best_epoch = 0;         ///< none yet, or the member is not watched

  /// The epoch that one half of the validation rows has chosen by itself.
  struct Choice {
    int epoch = 0;
    double loss = kNone;
  };
  std::array<Choice, kHalves> choices{};

  // All else that it needs to go on, while it is on no device.
  int64_t step = 0;
  LossSum epoch_loss{};
  /// Its vectors, by Part; the best weights only if it has a best epoch.
  std::vector<std::vector<float>> parked{};

  /// The losses and the best epoch, unless the member has diverged.
  void write_to(TrainedMember& record) const;
};

/// How far a sweep has come.
struct SearchState {
  int stage = 0;  ///< the stages of halving or pbt that are behind it
  std::vector<TrialRecord> trials{};
  std::set<size_t> cut{};  ///< the trials that halving has left behind
};

/// The options that tell one job from another. Held-out tables count by their contents, through the checksum.
Spelling identifying_options(const Job& job);

/// Refuses members whose parameters would not fit in memory as often as the job holds them: for the result, for
/// scoring, for any stand-ins and refit, and as parked vectors if members pause.
void check_room(const Job& job, double parameters, size_t members, bool pauses);

/// The members of one job, trained or not, and the model that they are becoming. A member is known everywhere in
/// training by its position here.
class Roster {
 public:
  Roster(const Job& job, Monitor& monitor);

  /// Adds `count` members with the next ids, and returns their positions.
  std::vector<size_t> enrol(const std::shared_ptr<const Options>& options, size_t count);
  /// Adds the member that retrains this one on all rows, unless it is there, and returns its position. Refits have
  /// their originals' ids, and come after all that were enrolled.
  size_t enrol_refit(size_t original);
  size_t enrolled() const { return options_.size() - originals_.size(); }
  std::optional<size_t> original_of(size_t member) const;
  /// Makes a member a copy of another, to go on from there with other options.
  void inherit(size_t member, size_t parent, const std::shared_ptr<const Options>& options);
  /// Gives a member other options. Any vectors that it has must suit their network.
  void reassign(size_t member, const std::shared_ptr<const Options>& options);
  /// Ends a member, and frees all that it holds.
  void prune(size_t member);
  /// Of the next `count` members, were they given these options.
  double parameters_of(const Options& options, size_t count) const;

  const Job& job() const { return job_; }
  Monitor& monitor() const { return monitor_; }
  Model& model() { return model_; }
  SearchState& search() { return search_; }
  /// Whether the checkpoint file holds this job.
  bool& has_checkpoint() { return has_checkpoint_; }
  Standing& standing(size_t member) { return standings_[member]; }
  const Options& options(size_t member) const { return *options_[member]; }
  std::shared_ptr<const Split> rows_of(size_t member) const;
  /// The work of one step, roughly in multiply-adds of the forward pass.
  double step_cost(size_t member) const;
  double epoch_cost(size_t member) const;

  /// Adds those enrolled since the last call to the job's work, and decides for all stacks and ranks whether that is
  /// worth a GPU. All planned epochs count, trained or not, so a resumed job decides as it did before. `share` is the
  /// part of them that a search will take. All ranks must call it.
  void weigh(double share = 1);
  std::string_view case_for_cpu() const { return case_for_cpu_; }

  /// Where the members of one network run, and how many of them fit there at once.
  struct Placement {
    Backend backend;
    size_t wave_size;
  };
  /// For members that have one network, on one device, or on all those of this process that divide the rows.
  Placement place(std::span<const size_t> members, std::span<const BackendRequest> devices, size_t result_bytes = 0);
  /// What the results of all members that have not ended will yet take on the host.
  size_t bytes_to_come(bool pauses) const;

 private:
  bool takes_portions() const { return job_.divides_rows() || job_.options().accumulate > 1; }
  void record_use_of(const Backend& backend);
  uint32_t position_of(Network network);
  uint32_t position_of(Settings settings);
  size_t training_rows(size_t member) const;
  size_t batch_size(size_t member) const;

  const Job& job_;
  Monitor& monitor_;
  Model model_;
  SearchState search_;
  std::vector<std::shared_ptr<const Options>> options_;
  std::vector<Standing> standings_;
  std::map<Settings, uint32_t> settings_positions_;
  std::vector<size_t> originals_;    ///< of the refits
  std::map<size_t, size_t> refits_;  ///< by original
  /// By the original's options and the epochs.
  std::map<std::pair<const Options*, int>, std::shared_ptr<const Options>> refit_options_;
  bool has_checkpoint_ = false;
  size_t weighed_ = 0;  ///< members
  Work work_;           ///< theirs
  std::string_view case_for_cpu_;
};

}  // namespace manyfit
