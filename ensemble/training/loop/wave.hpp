#pragma once

#include <deque>
#include <span>
#include <vector>

#include "ensemble/training/loop/live_stack.hpp"
#include "ensemble/training/loop/monitor.hpp"
#include "ensemble/training/placement/placer.hpp"

namespace manyfit {

/// Members that are in memory together, in one stack for each network and device. It cuts their steps into rounds by
/// the clock, and reports between rounds.
class Wave {
 public:
  /// Each member will pause after this fraction of its epochs.
  Wave(MemberSet& set, std::span<const PlacedMember> members, const TrainingData& data, const Policy& policy,
       double fraction);

  /// Trains until every member has ended or paused, the leg is over, or the monitor says to stop. Then it collects
  /// them.
  void train(Monitor& monitor);

 private:
  struct Entry {
    size_t member;
    size_t stack;
    size_t slot;
  };

  /// One stack's part in a round.
  struct Turn {
    double work = 0;
    std::vector<Entry> entries;
    std::vector<Segment> segments;
  };

  void side_by_side(size_t count, const std::function<void(size_t)>& work) const;
  std::vector<Turn> plan_round(std::deque<Entry>& waiting) const;
  void report(Entry entry, Monitor& monitor) const;

  const MemberSet& set_;
  const TrainingData& data_;
  std::vector<LiveStack> stacks_;
  std::vector<Entry> entries_;  ///< stack after stack
  double round_work_ = 2e8;     ///< follows the measured speed, so that a round takes a fixed time
};

}  // namespace manyfit
