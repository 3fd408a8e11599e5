#include "ensemble/run/idle_settings.hpp"

#include <algorithm>

namespace manyfit {

std::vector<IdleSetting> idle_settings(std::span<const MemberState> members) {
  const auto has_sgd = [](const MemberState& member) { return member.settings->optimizer == OptimizerKind::sgd; };
  const auto has_steps = [](const MemberState& member) { return member.settings->schedule == ScheduleKind::step; };
  std::vector<IdleSetting> idle;
  if (std::ranges::none_of(members, has_sgd)) idle.push_back({"momentum", "⟦optimizer=sgd⟧"});
  if (std::ranges::all_of(members, has_sgd)) {
    for (const char* name : {"beta1", "beta2", "epsilon"}) idle.push_back({name, "adam or adamw"});
  }
  if (std::ranges::none_of(members, has_steps)) {
    for (const char* name : {"decay_every", "decay_factor"}) idle.push_back({name, "⟦schedule=step⟧"});
  }
  return idle;
}

}  // namespace manyfit
