#pragma once

#include <deque>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// Members that are in memory together, on one engine for each of their networks, and the loop between their segments:
/// early stopping, best weights and divergence. How steps are cut into segments depends on the clock; no result does.
class Wave {
 public:
  Wave(Roster& roster, std::span<const size_t> members);

  /// Trains until every member has ended, or the monitor says to stop.
  void train();
  /// Puts the members' records and kept weights in the roster's model.
  void collect();

 private:
  static constexpr double kNone = std::numeric_limits<double>::quiet_NaN();

  /// One member's way through training.
  struct Course {
    size_t member;
    size_t stack = 0;
    size_t slot = 0;
    int epochs = 0;
    int patience = 0;
    bool ended = false;
    double first_loss = kNone;  ///< of the first batch, before any update
    double train_loss = kNone;  ///< over the epoch of the weights that are kept
    double best_loss = kNone;
    int best_epoch = 0;
  };

  /// One stack's part in a round.
  struct Turn {
    size_t stack = 0;
    double work = 0;
    std::vector<Course*> courses;
    std::vector<Segment> segments;
  };

  std::vector<Turn> plan_round(std::deque<Course*>& waiting) const;
  int64_t steps_to_next_check(const Course& course) const;
  void take_turn(const Turn& turn);
  /// Returns whether the weights are the best so far.
  bool judge_epoch(Course& course, double valid_loss);
  void end(Course& course, Status status);
  void report(const Course& course) const;
  void collect(Course& course);

  Member& state(const Course& course) const { return engines_[course.stack]->member(course.slot); }
  TrainedMember& record(const Course& course) const { return roster_.model().members[course.member]; }
  int epochs_done(const Course& course) const;

  Roster& roster_;
  std::vector<Course> courses_;
  std::vector<std::unique_ptr<Engine>> engines_;
  double round_work_ = 2e8;  ///< follows the measured speed, so that a round takes a fixed time
};

/// Trains `members` to their ends, as many at once as fit in memory. After a stop, those not yet started stay
/// untrained.
void train_in_waves(Roster& roster, std::vector<size_t> members);

}  // namespace manyfit
