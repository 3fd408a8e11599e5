#pragma once

#include <functional>
#include <span>

#include "ensemble/run/run.hpp"

namespace manyfit {

/// Turns the seconds that are left into work, at the pace that training has kept. All ranks get the same answers.
class TimeBudget {
 public:
  /// Refuses a budget beside options that leave it nothing to buy.
  static void check(const Options& options);

  /// The seconds count from the start of the run. A time limit that comes sooner takes their place.
  TimeBudget(Run& run, double seconds);

  /// Of all their epochs, in the unit of MemberSet::epoch_cost.
  double work_of(std::span<const size_t> members) const;
  /// Calls `train`, which trains these members, and learns the pace from it.
  void spend(std::span<const size_t> members, const std::function<void()>& train);
  /// What can still be trained, with time kept for all that follows training.
  double work_left() const;
  /// Tells the user if the time could not be kept.
  void close();

 private:
  Run& run_;
  double seconds_;
  double work_ = 0;   ///< that was timed
  double spent_ = 0;  ///< on it
};

}  // namespace manyfit
