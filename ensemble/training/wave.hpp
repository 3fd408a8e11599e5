#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "ensemble/training/curve_plan.hpp"
#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Members that are in training together, on one engine for each network and device, and the loop between their
/// segments: learning curves, early stopping, best weights and divergence. How steps are cut into segments depends on
/// the clock; no result does.
class Wave {
 public:
  struct Seat {
    size_t member;
    size_t placement;
  };

  /// The epoch after which a member pauses, to go through `share` of its epochs.
  static int pause_of(Roster& roster, size_t member, double share);

  /// Each member starts, or goes on from where it was parked, and will pause after `share` of its epochs.
  Wave(Roster& roster, std::span<const Seat> seats, std::span<const Roster::Placement> placements, double share);

  /// Trains until every member has ended or paused, the leg is over, or the monitor says to stop.
  void train();
  /// Puts the members' records and kept weights in the roster's model, and parks those that may go on.
  void collect();

 private:
  /// One member's way through this wave.
  struct Course {
    size_t member;
    size_t stack;
    size_t slot;
    int epochs;
    int pause;  ///< after this epoch
    int patience;
    CurvePlan curve_plan;
    std::shared_ptr<const Split> rows;
  };

  /// One stack's part in a round.
  struct Turn {
    size_t stack = 0;
    double work = 0;
    std::vector<const Course*> courses;
    std::vector<Segment> segments;
  };

  void side_by_side(size_t count, const std::function<void(size_t)>& work) const;
  void resume(const Course& course);
  bool is_running(const Course& course) const { return !standing(course).ended && epochs_done(course) < course.pause; }
  std::vector<Turn> plan_round(std::deque<const Course*>& waiting) const;
  int64_t steps_to_next_check(const Course& course) const;
  void take_turn(const Turn& turn);
  void validate(std::span<const Course* const> courses);
  void add_to_curve(const Course& course);
  void note_valid_loss(const Course& course, double loss);
  /// Returns whether the weights are the best so far.
  bool judge_epoch(const Course& course, double valid_loss);
  void renew_stand_ins(const Course& course, std::array<LossSum, kHalves> losses);
  void end(const Course& course, Status status);
  void report(const Course& course) const;
  std::vector<float> read(const Course& course, Part part) const;
  /// As the model has them, for the job's scaling.
  std::vector<float> for_model(const Course& course, std::vector<float> weights) const;
  // The stages of collect(), each for the courses of one stack.
  void validate_unwatched(std::span<const Course> courses);
  void catch_blow_ups(std::span<const Course> courses);
  void collect(const Course& course);
  bool may_go_on(const Course& course) const;

  Member& state(const Course& course) const { return engines_[course.stack]->member(course.slot); }
  Standing& standing(const Course& course) const { return roster_.standing(course.member); }
  TrainedMember& record(const Course& course) const { return roster_.model().members[course.member]; }
  int epochs_done(const Course& course) const;

  Roster& roster_;
  std::vector<const Backend*> backends_;  ///< by stack
  std::vector<Course> courses_;           ///< stack after stack
  std::vector<std::unique_ptr<Engine>> engines_;
  double round_work_ = 2e8;  ///< follows the measured speed, so that a round takes a fixed time
};

}  // namespace manyfit
