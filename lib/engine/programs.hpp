#pragma once

#include <array>
#include <memory>

#include "lib/program/lowering/lower.hpp"

namespace manyfit {

/// An engine's programs, each lowered when it is first needed, and again if a batch outgrows it. `Loaded` holds a
/// `program`, with whatever the engine makes of it.
template <class Loaded>
class Programs {
 public:
  /// Any `more` go to the constructor of a Loaded.
  Loaded& get(const Network& network, Goal goal, const Target& target, const auto&... more) {
    std::unique_ptr<Loaded>& own = all_[2 * static_cast<size_t>(goal) + (target.drops && is_training(goal) ? 1 : 0)];
    if (!own || !own->program.has_room_for(target.rows))
      own = std::make_unique<Loaded>(lower(network, goal, target), more...);
    return *own;
  }

 private:
  std::array<std::unique_ptr<Loaded>, 2 * kGoals> all_;
};

}  // namespace manyfit
