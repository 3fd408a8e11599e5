#pragma once

#include "ensemble/stack/fit/fit_plan.hpp"
#include "ensemble/training/loop/monitor.hpp"

namespace manyfit {

/// Takes a stack's members through a plan, in rounds that the clock cuts. No result depends on where they end.
///
/// Each rank trains a run of the members, unless the rows are divided. All ranks make the same calls.
class FitLoop {
 public:
  /// The members have their rows and schedules.
  FitLoop(StackState& state, const FitPlan& plan, FitProgress& progress, Monitor& monitor);

  /// Returns whether any member has steps left, which only a stop or the end of the monitor's leg can cause.
  bool train();
  /// Gives each rank all members as they are.
  void gather();
  /// With a last point for members that were cut short.
  FitHistory history();

 private:
  using Chosen = std::vector<size_t>;

  void place_members();
  /// The backend, made to stream the data if that would keep members out.
  Backend with_room_for(const FitData& data, Backend backend, Workload workload, bool validates);
  Engines& engines_for(size_t member, size_t rows, bool validates);
  int64_t steps_done(size_t member) const;
  int64_t next_point(size_t member) const;
  /// Those of the running members whose turn it is.
  Chosen next_in_turn(const Chosen& running);
  /// Returns the most steps that any member took.
  int64_t take_round(const Chosen& running, int64_t most_steps);
  void note_training(size_t member);
  std::vector<double> validate(const Chosen& members);
  void close_point(const Chosen& members);
  float& point_of(size_t member, size_t series);
  Chosen running() const;

  StackState& state_;
  Members& members_;
  const FitPlan& plan_;
  FitProgress& progress_;
  Monitor& monitor_;

  bool divides_rows_ = false;
  std::vector<size_t> rank_starts_;  ///< of the ranks' members, and then their end
  /// This rank's devices, with the first member of each, and then their end.
  std::vector<BackendRequest> requests_;
  std::vector<size_t> device_starts_;
  /// By whether they validate, and by their count of rows or 0 for any.
  std::map<std::pair<bool, size_t>, std::unique_ptr<Engines>> engines_;
  Engines* latest_ = nullptr;  ///< to have trained
  bool is_on_cpu_ = false;     ///< as far as is known
  double round_steps_;         ///< that all running members could take in a round
  size_t next_member_ = 0;
};

/// Points a copy of a member at `valid`: at all its rows there, unless it has a list of them.
void give_validation_rows(Member& member, const FitData& valid, size_t position);
/// Makes it one that does nothing but validate these members.
void only_validate(Workload& workload, std::span<const Member> members);

}  // namespace manyfit
