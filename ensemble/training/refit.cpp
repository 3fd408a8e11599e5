#include "ensemble/training/refit.hpp"

#include <fmt/format.h>

#include "ensemble/training/stand_ins.hpp"
#include "ensemble/training/waves.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {

void refit_members(Roster& roster) {
  std::vector<TrainedMember>& members = roster.model().members;
  std::vector<size_t> refits;
  for (size_t member = 0; roster.job().refits() && member < roster.enrolled(); ++member) {
    if (members[member].share > 0 && members[member].epochs > 0) refits.push_back(roster.enrol_refit(member));
  }
  if (!refits.empty() && !roster.monitor().stopped()) {
    for (size_t member = 0; member < roster.enrolled(); ++member) roster.monitor().set_elsewhere(member, true);
    train_in_waves(roster, refits);
    roster.monitor().report();
  }

  size_t failed = 0;
  for (const size_t refit : refits) {
    if (members[refit].status != Status::finished) {
      ++failed;
      continue;
    }
    TrainedMember& member = members[*roster.original_of(refit)];
    if (member.held_out.empty()) {
      for (size_t half = 0; half < kHalves; ++half)
        member.held_out.insert(member.held_out.end(), member.weights.begin(), member.weights.end());
    }
    member.weights = std::move(members[refit].weights);
    member.refitted = true;
  }
  members.resize(roster.enrolled());
  if (failed == 0) return;
  roster.monitor().notify(fmt::format(
      "The refit {} for {} of {}. Those are saved as they were validated, and have not seen their validation rows.",
      roster.monitor().stopped() ? "was cut short" : "diverged", failed, counted(refits.size(), "member")));
}

}  // namespace manyfit
