#include "ensemble/run/warnings.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

std::string list_ids(const std::vector<int>& ids) {
  constexpr size_t kMostNamed = 20;
  const std::string named = fmt::format("{}", fmt::join(std::span(ids).first(std::min(ids.size(), kMostNamed)), ", "));
  return ids.size() <= kMostNamed ? named : fmt::format("{} and {} more", named, ids.size() - kMostNamed);
}

}  // namespace

std::vector<IdleSetting> idle_settings(std::span<const MemberState> members) {
  const auto has_sgd = [](const MemberState& member) { return member.settings->optimizer == OptimizerKind::sgd; };
  const auto has_momentum = [&](const MemberState& member) {
    return has_sgd(member) || member.settings->optimizer == OptimizerKind::rmsprop;
  };
  const auto has_steps = [](const MemberState& member) { return member.settings->schedule == ScheduleKind::step; };
  std::vector<IdleSetting> idle;
  if (std::ranges::none_of(members, has_momentum)) idle.push_back({"momentum", "⟦optimizer=sgd⟧ or rmsprop"});
  if (std::ranges::all_of(members, has_momentum)) idle.push_back({"beta1", "adam, adamw or nadam"});
  if (std::ranges::all_of(members, has_sgd)) {
    for (const char* name : {"beta2", "epsilon"}) idle.push_back({name, "adam, adamw, nadam or rmsprop"});
  }
  if (std::ranges::none_of(members, has_steps)) {
    for (const char* name : {"decay_every", "decay_factor"}) idle.push_back({name, "⟦schedule=step⟧"});
  }
  return idle;
}

void account_for_failures(std::span<const MemberState> members, Scale scale, Monitor& monitor) {
  std::vector<int> diverged;
  size_t unstarted = 0;
  size_t usable = 0;
  int most_epochs = 0;
  bool lacks_clip = false;
  for (const MemberState& member : members) {
    if (member.refit_of) break;
    if (member.status == Status::diverged) {
      diverged.push_back(member.id);
      lacks_clip |= member.settings->clip == 0 || member.settings->clip > 1;
    } else if (!member.weights.empty()) {
      ++usable;
      most_epochs = std::max(most_epochs, member.epochs);
    } else if (member.status == Status::stopped) {
      ++unstarted;
    }
  }
  const std::string way_out = fmt::format(
      "Try a lower ⟦lr⟧{}{}.", lacks_clip ? " or ⟦clip=1⟧" : "",
      scale == Scale::standard || clips(scale) ? "" : ", or ⟦scale=standard⟧ if the table has large values");
  if (usable == 0) fail("Every member diverged: the loss grew without bound. {}", way_out);
  if (diverged.size() == 1) {
    monitor.tell("Member {} diverged and is left out. {}", diverged[0], way_out);
  } else if (!diverged.empty()) {
    monitor.tell("Members {} diverged and are left out. {}", list_ids(diverged), way_out);
  }
  if (monitor.stopped() && most_epochs == 0) {
    monitor.tell("Training stopped before any member had done one epoch, so the model has learned little.");
  }
  if (unstarted > 0) {
    monitor.tell("Training stopped before {} members had begun; they are left out.", unstarted);
  }
}

}  // namespace manyfit
