#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include <manyfit/task.hpp>

namespace manyfit {

struct Progress {
  double done = 0;  ///< from 0 to 1, if no member stops early from here on
  double seconds = 0;
  size_t members = 0;
  size_t members_ended = 0;
  /// Over the members that have a loss so far: on validation rows if `validated`, otherwise on training rows.
  std::optional<double> best_loss{}, median_loss{};
  bool validated = false;
};

/// All are optional, and are called from the thread that called `train`.
struct Callbacks {
  /// Called a few times a second, and once at the end.
  std::function<void(const Progress&)> progress{};
  /// Asked between segments. After a yes, `train` returns the members as far as they have come.
  std::function<bool()> should_stop{};
  /// Warnings, such as the names of members that diverged.
  Notify notify{};
};

}  // namespace manyfit
