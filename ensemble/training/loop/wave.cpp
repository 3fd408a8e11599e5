#include "ensemble/training/loop/wave.hpp"

#include <chrono>
#include <map>

#include "lib/core/parallel.hpp"

namespace manyfit {

Wave::Wave(MemberSet& set, std::span<const PlacedMember> members, const TrainingData& data, const Policy& policy,
           double fraction)
    : set_(set), data_(data) {
  std::map<std::pair<size_t, uint32_t>, std::vector<const PlacedMember*>> by_device_and_network;
  for (const PlacedMember& own : members)
    by_device_and_network[{own.placement->device, set.members[own.member].network}].push_back(&own);
  for (const auto& [key, assignments] : by_device_and_network) {
    std::vector<MemberState*> states;
    for (const PlacedMember* own : assignments) {
      entries_.push_back({own->member, stacks_.size(), states.size()});
      states.push_back(&set.members[own->member]);
    }
    stacks_.emplace_back(set.networks[key.second], states, data, assignments[0]->placement->backend, policy, fraction);
  }
  parallel_for(stacks_.size(), [&](size_t stack, int /*worker*/) { stacks_[stack].initialize(); });
}

/// Devices that divide the rows must all come to each sum in the same order.
void Wave::side_by_side(size_t count, const std::function<void(size_t)>& work) const {
  if (!data_.divides_rows()) return parallel_for(count, [&](size_t i, int /*worker*/) { work(i); });
  for (size_t i = 0; i < count; ++i) work(i);
}

void Wave::train(Monitor& monitor) {
  // Long enough for the wait at its end not to matter, and short enough for Ctrl-C.
  constexpr double kRoundSeconds = 0.25;
  for (LiveStack& stack : stacks_) stack.start();
  const auto is_running = [&](Entry entry) { return stacks_[entry.stack].is_running(entry.slot); };
  std::deque<Entry> waiting;
  std::ranges::copy_if(entries_, std::back_inserter(waiting), is_running);

  while (!waiting.empty() && !monitor.must_stop()) {
    const std::vector<Turn> turns = plan_round(waiting);
    const auto start = std::chrono::steady_clock::now();
    side_by_side(turns.size(), [&](size_t i) { stacks_[turns[i].entries[0].stack].advance(turns[i].segments); });
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

    double work = 0;
    for (const Turn& turn : turns) {
      work += turn.work;
      for (const Entry entry : turn.entries) report(entry, monitor);
      std::ranges::copy_if(turn.entries, std::back_inserter(waiting), is_running);
    }
    round_work_ = data_.row_holders().agree(work * kRoundSeconds / std::max(took.count(), 1e-6));
    if (monitor.leg_is_over()) break;
  }
  side_by_side(stacks_.size(), [&](size_t stack) { stacks_[stack].finish(monitor.stopped()); });
  for (const Entry entry : entries_) report(entry, monitor);
}

/// Divides one round's work among all who wait or, if that would leave each too little, among those at the front.
std::vector<Wave::Turn> Wave::plan_round(std::deque<Entry>& waiting) const {
  const size_t fewest = size_t{2} * data_.row_holders().agree(thread_count());
  // So many steps are worth bringing a member into the cache for. With the rows divided none stays there, and the more
  // that have a step's message in common the better.
  const double worthwhile = data_.divides_rows() ? 1 : 32;
  const double equal_work = round_work_ / static_cast<double>(waiting.size());
  std::vector<Turn> turns(stacks_.size());
  double planned = 0;
  for (size_t taken = 0; !waiting.empty() && (planned < round_work_ || taken < fewest); ++taken) {
    const Entry entry = waiting.front();
    waiting.pop_front();
    const double cost = set_.step_cost(entry.member);
    const double work = std::max(equal_work, std::min(worthwhile * cost, round_work_ / static_cast<double>(fewest)));
    const int64_t steps =
        std::clamp<int64_t>(static_cast<int64_t>(work / cost), 1, stacks_[entry.stack].steps_to_next_check(entry.slot));
    Turn& turn = turns[entry.stack];
    turn.entries.push_back(entry);
    turn.segments.push_back({entry.slot, steps});
    turn.work += cost * static_cast<double>(steps);
    planned += cost * static_cast<double>(steps);
  }
  std::erase_if(turns, [](const Turn& turn) { return turn.entries.empty(); });
  std::ranges::sort(turns, std::greater(), &Turn::work);  // the longest first, so that the cores finish together
  return turns;
}

void Wave::report(Entry entry, Monitor& monitor) const {
  const MemberState& member = set_.members[entry.member];
  const bool validated = stacks_[entry.stack].stops_early(entry.slot);
  const double loss = (validated ? member.valid_loss : member.train_loss).value_or(NAN);
  monitor.note(entry.member, stacks_[entry.stack].progress(entry.slot), member.status == Status::diverged ? NAN : loss,
               validated);
}

}  // namespace manyfit
