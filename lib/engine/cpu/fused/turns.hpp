#pragma once

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <span>

#include "lib/engine/engine.hpp"

namespace manyfit::cpu {

/// Hands segments out to threads. The last few go in slices, by turns, so that all threads finish together: three
/// members on two cores take the time of one and a half.
class Turns {
 public:
  struct Turn {
    Segment left;
    int64_t slice;
    int64_t steps = 0;  ///< to take now
  };

  /// `least_slice` is enough steps to repay moving a member to another core.
  Turns(std::span<const Segment> segments, size_t threads, int64_t least_slice) : threads_(threads) {
    for (const Segment& segment : segments) {
      waiting_.push_back({segment, std::max((segment.steps + kSlices - 1) / kSlices, least_slice)});
    }
  }

  /// `done` is the calling thread's last turn.
  std::optional<Turn> next(std::optional<Turn> done) {
    const std::scoped_lock lock(mutex_);
    if (done && (done->left.steps -= done->steps) > 0) waiting_.push_back(*done);
    if (waiting_.empty()) return std::nullopt;
    Turn turn = waiting_.front();
    waiting_.pop_front();
    const bool whole = waiting_.size() >= 2 * threads_ || threads_ == 1;
    turn.steps = whole ? turn.left.steps : std::min(turn.left.steps, turn.slice);
    return turn;
  }

 private:
  static constexpr int64_t kSlices = 8;

  size_t threads_;
  std::mutex mutex_;
  std::deque<Turn> waiting_;
};

}  // namespace manyfit::cpu
