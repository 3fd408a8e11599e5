#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ensemble/training/data/training_data.hpp"
#include "ensemble/training/loop/curve_plan.hpp"
#include "ensemble/training/loop/policy.hpp"
#include "ensemble/training/state/member_state.hpp"

namespace manyfit {

/// Members while they are on one engine, and all that happens to them between segments: learning curves, early
/// stopping, best weights and divergence. They are known by their slots. No result depends on where segments end.
class LiveStack {
 public:
  /// Each member will pause after this fraction of its epochs. No state changes yet, so it may run out of memory.
  LiveStack(const Network& network, std::span<MemberState* const> members, const TrainingData& data,
            const Backend& backend, const Policy& policy, double fraction);

  void initialize() { engine_->initialize(); }
  /// Each member starts, or goes on from where it was parked.
  void start();

  size_t size() const { return slots_.size(); }
  bool is_running(size_t slot) const { return !state(slot).ended && epochs_done(slot) < slots_[slot].pause; }
  int64_t steps_to_next_check(size_t slot) const;
  void advance(std::span<const Segment> segments);

  /// From 0 to 1.
  double progress(size_t slot) const;
  /// Whether its best epoch is kept, so that its validation loss is the one to watch.
  bool stops_early(size_t slot) const { return slots_[slot].patience > 0; }

  /// Puts the results in the members' states, and parks those that may go on. `stopped` says whether the run is. It
  /// frees the engine, to make room for the next stack's results.
  void finish(bool stopped);

 private:
  struct Slot {
    MemberState* state;
    int pause;  ///< after this epoch
    int patience;
    CurvePlan curve_plan;
    std::shared_ptr<const Split> rows;
  };

  MemberState& state(size_t slot) const { return *slots_[slot].state; }
  Member& live(size_t slot) const { return engine_->member(slot); }
  int epochs_done(size_t slot) const { return static_cast<int>(live(slot).step / live(slot).steps_per_epoch()); }
  std::vector<float> read(size_t slot, Part part) const;
  std::vector<float> in_common_scaling(size_t slot, std::vector<float> weights) const;

  void validate(Slots slots);
  void note_valid_loss(size_t slot, double loss);
  /// Returns whether the weights are the best so far.
  bool judge_epoch(size_t slot, double valid_loss);
  void renew_stand_ins(size_t slot, std::array<LossSum, kHalves> losses);
  void end(size_t slot, Status status);

  // The stages of finish().
  void validate_the_rest();
  void catch_blow_ups(bool stopped);
  void hand_back(size_t slot, bool stopped);

  const TrainingData* data_;
  const Backend* backend_;
  const Policy* policy_;
  std::vector<Slot> slots_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace manyfit
