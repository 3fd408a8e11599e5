#pragma once

#include <span>
#include <vector>

namespace manyfit {

/// What a run's caller will do with the members, and so what the loop must keep of them.
struct Policy {
  bool keeps_stand_ins = true;
  bool refits = false;
  bool checkpoints = false;                               ///< so a member that is stopped may yet go on
  bool extends = false;                                   ///< so even one that has finished may, for more epochs
  std::vector<std::span<const float>> initial_weights{};  ///< if any, members take them in turn by id

  /// How often a member's weights are held outside its engine: as the result, any stand-ins and any parked vectors.
  int copies(bool stops_early, bool pauses, bool averages) const {
    const int parked = averages ? 5 : 4;
    return 1 + (refits || stops_early ? 2 : 0) + (pauses ? parked : 0);
  }
};

}  // namespace manyfit
