#include "ensemble/training/finish.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include <manyfit/detail/rescue.hpp>

#include "ensemble/options/option_text.hpp"
#include "ensemble/training/after_training.hpp"
#include "lib/core/fail.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

std::string list_ids(const std::vector<int>& ids) {
  constexpr size_t kMostNamed = 20;
  const std::string named = fmt::format("{}", fmt::join(std::span(ids).first(std::min(ids.size(), kMostNamed)), ", "));
  return ids.size() <= kMostNamed ? named : fmt::format("{} and {} more", named, ids.size() - kMostNamed);
}

void name_all_devices(Model& model) {
  if (world().size() == 1) return;
  const std::string own = fmt::format("{}", fmt::join(std::exchange(model.devices, {}), ","));
  for (int rank = 0; rank < world().size(); ++rank) {
    std::string names = own;
    world().broadcast(names, rank);
    for (const std::string& name : split(names, ',')) model.devices.push_back(fmt::format("rank{}/{}", rank, name));
  }
}

}  // namespace

void account_for_failures(Roster& roster) {
  std::vector<int> diverged;
  size_t unstarted = 0;
  size_t usable = 0;
  int most_epochs = 0;
  for (const TrainedMember& member : std::span(roster.model().members).first(roster.enrolled())) {
    if (member.status == Status::diverged) {
      diverged.push_back(member.id);
    } else if (!member.weights.empty()) {
      ++usable;
      most_epochs = std::max(most_epochs, member.epochs);
    } else if (member.status == Status::stopped) {
      ++unstarted;
    }
  }
  const std::string way_out =
      fmt::format("Try a lower --lr or --clip 1{}.",
                  roster.model().features.scale == Scale::standard || roster.model().features.scale == Scale::smooth
                      ? ""
                      : ", or --scale standard if the table has large values");
  if (usable == 0) fail("Every member diverged: the loss grew without bound. {}", way_out);
  if (diverged.size() == 1) {
    roster.monitor().notify(fmt::format("Member {} diverged and is left out. {}", diverged[0], way_out));
  } else if (!diverged.empty()) {
    roster.monitor().notify(fmt::format("Members {} diverged and are left out. {}", list_ids(diverged), way_out));
  }
  if (roster.monitor().stopped() && most_epochs == 0) {
    roster.monitor().notify("Training stopped before any member had done one epoch, so the model has learned little.");
  }
  if (unstarted > 0) {
    roster.monitor().notify(fmt::format("Training stopped before {} members had begun; they are left out.", unstarted));
  }
}

void share_equally(Model& model, std::vector<size_t> members) {
  std::erase_if(members, [&](size_t member) { return model.members[member].weights.empty(); });
  for (const size_t member : members) model.members[member].share = 1 / static_cast<double>(members.size());
}

Ensemble finish(Roster& roster) {
  const Job& job = roster.job();
  Model& model = roster.model();
  Monitor& monitor = roster.monitor();
  model.drop_unused();
  name_all_devices(model);
  conclude(roster);
  if (!model.leaderboard.trials.empty()) {
    model.sweep_options = job.given_options();
    for (TrainedMember& member : model.members) member.held_out = std::vector<float>();  // a sweep cannot be merged
  }
  model.complete = !monitor.stopped();
  if (!model.complete && !job.options().checkpoint.empty()) {
    monitor.notify(roster.has_checkpoint() ? "Training has not reached its end. --resume goes on from the checkpoint."
                                           : "Training has not reached its end, and no checkpoint could be written. "
                                             "--init goes on from the model's weights.");
  }
  if (!job.options().oof.empty() && !model.out_of_fold.positions.empty() && world().rank() == 0)
    deliver_out_of_fold(roster);

  Ensemble ensemble = to_ensemble(std::move(model));
  // The failure must reach someone, and ranks that wait for this one must be sent away.
  if (const std::string& failure = model_of(ensemble).failure;
      !failure.empty() && (!monitor.has_listener() || job.row_holders().size() > 1)) {
    fail("{} {}", failure, detail::rescue_model({}, [&](const auto& path) { ensemble.save(path); }));
  }
  return ensemble;
}

}  // namespace manyfit
