#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

namespace manyfit {

/// How far one call of `fit` has come, as plain numbers for a checkpoint or another rank.
struct FitProgress {
  struct OfMember {
    static constexpr size_t kColumns = 5;

    double first_step;
    double points = 0;            ///< that it has in the history
    double best_loss = INFINITY;  ///< of its best weights
    double waited = 0;            ///< validations since then
    double has_ended = 0;
  };

  /// What another call must have in common with it, to go on from here: a text for each of its parts.
  using Job = std::map<std::string, std::string>;

  Job job;
  std::vector<OfMember> members;
  std::vector<double> record_sums;  ///< [members, records], since each member's last point
  std::vector<float> history;       ///< [members, series, points]
  /// A call that was cut short leaves the best weights in use, and the latest in their place.
  bool shows_best = false;

  bool is_finished() const { return std::ranges::count(members, 0, &OfMember::has_ended) == 0; }
};

}  // namespace manyfit
