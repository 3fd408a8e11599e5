#include "ensemble/stack/fit/resuming.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "ensemble/run/checkpoint.hpp"
#include "ensemble/stack/file/stack_file.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

void require_same_job(const FitProgress::Job& earlier, const FitProgress::Job& job, const std::string& subject) {
  for (const auto& [name, now] : job) {
    const std::string was = earlier.contains(name) ? earlier.at(name) : "";
    if (was == now) continue;
    refuse("{}: {}. Make the same call, or go on without ⟦resume⟧ from the stack that load() gives.", subject,
           name.starts_with("the ") ? name + " changed"
                                    : fmt::format("{} was {}, and is now {}", setting(name), excerpt(was), now));
  }
}

/// A changed constant is as likely a new experiment as a random matrix that the script did not seed.
void tell_of_other_constants(StackState& state, Members& stored, const std::string& path, Monitor& monitor) {
  const auto& updates = state.training.rbegin()->second->network.computation().updates;
  for (const Network::Place& place : stored.layout.places()) {
    const std::string& name = place.variable->name;
    const auto is_its = [&](const auto& update) { return node_of(update.state).variable->name == name; };
    if (place.variable->role != graph::Role::state || std::ranges::any_of(updates, is_its)) continue;
    const Array ours = state.members.read(Part::weights, name);
    const Array theirs = stored.read(Part::weights, name);
    if (std::ranges::equal(std::as_bytes(std::span(ours.values)), std::as_bytes(std::span(theirs.values)))) continue;
    monitor.tell(
        "{} has other values of the constant {} than the stack, and the run goes on with the file's. To train with "
        "the new ones, name another ⟦checkpoint⟧.",
        path, excerpt(name));
    return;
  }
}

void read_checkpoint(StackState& state, const FitCall& call, Monitor& monitor) {
  const std::string path = call.options.checkpoint.string();
  const std::unique_ptr<StackState> stored = read_stack(path, {.devices = "cpu"});
  Members& members = state.members;
  if (!stored->progress || !have_one_layout(stored->members.layout, members.layout) ||
      stored->members.size() != members.size())
    refuse("{} is not a checkpoint of this stack. To start again, name another ⟦checkpoint⟧.", path);
  require_same_job(stored->progress->job, call.job(), path + " is the checkpoint of another call");
  if (checksum_of(stored->members) != checksum_of(members))
    refuse("{} is damaged: its members are not those of its own call. Remove it to start again.", path);
  if (stored->progress->is_finished() &&
      std::ranges::equal(members.all, stored->members.all, std::greater_equal(), &Member::step, &Member::step)) {
    refuse(
        "{} has the end of this very call, and the stack has gone on from there, so ⟦resume⟧ would undo that and "
        "train nothing. Give each call a ⟦checkpoint⟧ of its own.",
        path);
  }
  tell_of_other_constants(state, stored->members, path, monitor);

  members.all = stored->members.all;
  std::vector<Part> parts = members.learning_parts();
  if (call.options.patience > 0) parts.push_back(Part::best_weights);
  for (const Part part : parts) {
    Buffer<float>& from = stored->members.vectors().all(part);
    std::copy_n(from.data(), from.size(), members.vectors_to_change().all(part).data());
    from = {};
  }
  state.progress = std::move(stored->progress);
}

}  // namespace

bool take_up_earlier_call(StackState& state, const FitCall& call, Monitor& monitor) {
  const std::filesystem::path& path = call.options.checkpoint;
  const bool has_file = !path.empty() && has_contents(path);
  if (has_file && !world().agree(world().rank() == 0 && is_checkpoint_of_stack(path)))
    refuse("{} exists and is not the checkpoint of a stack. Remove it, or name another ⟦checkpoint⟧.", path.string());
  if (has_file && !call.options.resume)
    monitor.tell("{} will be replaced. To go on from it instead, give ⟦resume⟧.", path.string());
  if (world().size() > 1) {
    const std::string all = fmt::format("{}", call.job());
    world().require_same(extend_crc(0, all.data(), all.size()), "members, loss, data or options",
                         "Each must make the same call, so seed whatever is random in those.");
  }
  if (!call.options.resume) return false;
  if (state.progress && state.progress->is_finished() && state.progress->job == call.job() &&
      (has_file || path.empty())) {
    monitor.tell(
        "The stack has finished this very call, so with ⟦resume⟧ it trains no further. To train on, leave that out, or "
        "give each call a ⟦checkpoint⟧ of its own.");
    return true;
  }
  if (has_file) {
    read_checkpoint(state, call, monitor);
    return true;
  }
  if (!state.progress) return false;
  // After a finished call, or with a checkpoint that is yet to be written, this may be the next call of a script.
  if (state.progress->is_finished() || (!path.empty() && state.progress->job != call.job())) return false;
  require_same_job(state.progress->job, call.job(), "⟦resume⟧ cannot finish the stack's last fit()");
  return true;
}

void check_progress(const StackState& state, const FitPlan& plan) {
  const std::vector<Member>& members = state.members.all;
  const FitProgress& progress = *state.progress;
  bool fits = progress.record_sums.size() == members.size() * plan.records &&
              progress.history.size() == members.size() * plan.series.size() * plan.points;
  for (size_t member = 0; member < members.size(); ++member) {
    const int64_t steps = plan.members[member].steps;
    const FitProgress::OfMember& own = progress.members[member];
    const int64_t done = members[member].step - static_cast<int64_t>(own.first_step);
    const bool is_at_point = members[member].epoch_loss.weight == 0;
    fits &= done >= 0 && (own.has_ended != 0 ? done <= steps && is_at_point : done < steps) &&
            own.points == static_cast<double>(plan.members[member].points_after(done));
  }
  if (!fits) refuse("The checkpoint is damaged: it does not fit its own call. Remove it to start again.");
}

void write_checkpoint(StackState& state, const FitCall& call, Monitor& monitor) {
  if (call.options.checkpoint.empty()) return;
  state.progress->job = call.job();
  try {
    if (world().rank() == 0) write_stack(state, call.options.checkpoint);
  } catch (const Error& error) {
    monitor.tell("{} Training goes on without this checkpoint.", error.what());
  }
  world().any(false);  // no rank goes on to read it before it is there
}

}  // namespace manyfit
