#include "ensemble/run/time_budget.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

/// Choosing, balancing and scoring a member take about as long as training it for so many epochs.
constexpr double kEpochsToConclude = 3;

}  // namespace

void TimeBudget::check(const Options& options) {
  if (!options.time_budget) return;
  for (const auto& [name, is_given] : {std::pair{"members", options.members.has_value()},
                                       {"first_id", options.first_id > 0},
                                       {"init", !options.init.empty()},
                                       {"per", options.per.has_value()}}) {
    if (!is_given) continue;
    refuse("⟦time_budget⟧ adds members, but with {} their number is fixed. For a cap on the time, give ⟦time_limit⟧.",
           setting(name));
  }
}

TimeBudget::TimeBudget(Run& run, double seconds)
    : run_(run), seconds_(std::min(seconds, run.table().options().time_limit.value_or(INFINITY))) {
  run_.monitor().expect_more_until(seconds_);
}

double TimeBudget::work_of(std::span<const size_t> members) const {
  const Model& model = run_.model();
  double work = 0;
  for (const size_t member : members) work += model.members[member].settings->epochs * model.epoch_cost(member);
  return work;
}

void TimeBudget::spend(std::span<const size_t> members, const std::function<void()>& train) {
  const Model& model = run_.model();
  for (const size_t member : members) {
    const MemberState& own = model.members[member];
    work_ += own.ended ? 0 : (own.settings->epochs - own.epochs) * model.epoch_cost(member);
  }
  const double start = run_.monitor().seconds();
  train();
  spent_ += run_.monitor().seconds() - start;
}

double TimeBudget::work_left() const {
  const Model& model = run_.model();
  const bool refits = run_.table().data().refits();
  double to_follow = 0;
  for (size_t member = 0; member < run_.enrolment().size(); ++member) {
    const MemberState& own = model.members[member];
    if (!own.weights.empty()) to_follow += (kEpochsToConclude + (refits ? own.epochs : 0)) * model.epoch_cost(member);
  }
  // A checkpoint may have left nothing to train and time. Any machine keeps this pace.
  const double pace = work_ > 0 && spent_ > 0 ? work_ / spent_ : kQuickWork;
  const double work = pace * (seconds_ - run_.monitor().seconds()) - to_follow;
  return world().agree(std::max(0.0, work) / (refits ? 2 : 1));
}

void TimeBudget::close() {
  constexpr double kTolerance = 1.25;
  Monitor& monitor = run_.monitor();
  monitor.expect_more_until(0);
  if (monitor.seconds() > kTolerance * seconds_ + 1 && !monitor.stopped()) {
    monitor.tell("Training took {:.0f} s, which is more than ⟦time_budget⟧. ⟦time_limit⟧ stops it whatever is left.",
                 monitor.seconds());
  }
}

}  // namespace manyfit
