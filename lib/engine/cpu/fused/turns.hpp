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

  /// `cheap_steps` is so many steps that moving a member to another core costs next to nothing beside them.
  Turns(std::span<const Segment> segments, size_t threads, int64_t cheap_steps) : threads_(threads) {
    // Members that do not divide evenly among the threads do so once each has a slice for every thread.
    const auto multiple = static_cast<int64_t>(threads == 0 || segments.size() % threads == 0 ? 1 : threads);
    for (const Segment& own : segments) waiting_.push_back({own, slice_of(own.steps, cheap_steps, multiple)});
  }

  /// `done` is the calling thread's last turn.
  std::optional<Turn> next(std::optional<Turn> done) {
    const std::scoped_lock lock(mutex_);
    if (done && (done->left.steps -= done->steps) > 0) waiting_.push_back(*done);
    if (waiting_.empty()) return std::nullopt;
    Turn turn = waiting_.front();
    waiting_.pop_front();
    const bool whole = waiting_.size() >= 2 * threads_ || waiting_.empty() || threads_ == 1;
    turn.steps = whole ? turn.left.steps : std::min(turn.left.steps, turn.slice);
    return turn;
  }

 private:
  static constexpr int64_t kSlices = 8;

  /// The count of slices is rounded up to a `multiple`, even if they are then less than cheap.
  static int64_t slice_of(int64_t steps, int64_t cheap_steps, int64_t multiple) {
    const int64_t cheap_slices = std::max<int64_t>(1, steps / cheap_steps);
    const int64_t slices = std::min(kSlices, (cheap_slices + multiple - 1) / multiple * multiple);
    return std::max((steps + slices - 1) / slices, 1 + cheap_steps / kSlices);
  }

  size_t threads_;
  std::mutex mutex_;
  std::deque<Turn> waiting_;
};

}  // namespace manyfit::cpu
