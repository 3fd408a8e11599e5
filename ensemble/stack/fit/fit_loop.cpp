#include "ensemble/stack/fit/fit_loop.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ensemble/training/placement/devices.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/engine/replicas.hpp"
#include "lib/engine/streaming.hpp"

namespace manyfit {
namespace {

/// Where to cut the members from `first` up to `end` into `parts` of about equal work.
std::vector<size_t> cuts(const std::vector<double>& work_before, size_t first, size_t end, size_t parts) {
  return collect<size_t>(indices(parts + 1), [&](size_t part) -> size_t {
    if (part == parts) return end;
    const double goal = std::lerp(work_before[first], work_before[end], 1.0 * part / parts);
    return std::lower_bound(&work_before[first], &work_before[end], goal) - work_before.data();
  });
}

/// Among the devices of all ranks, of which this one has `devices`.
Division divided_rows(size_t rows, size_t devices) {
  const std::vector<size_t> starts = world().starts(devices);
  const auto first_row = [&](size_t device) { return rows * (starts[world().rank()] + device) / starts.back(); };
  const auto held_by = [&](size_t device) {
    return RowRange{first_row(device), first_row(device + 1) - first_row(device)};
  };
  return {collect<RowRange>(indices(devices), held_by), &world()};
}

/// The slots of those of `members` that an engine has.
std::vector<size_t> slots_in(const Engine& engine, size_t first, const std::vector<size_t>& members) {
  return collect_if<size_t>(
      members, [&](size_t member) { return member - first < engine.size(); },
      [&](size_t member) { return member - first; });
}

}  // namespace

void give_validation_rows(Member& member, const FitData& valid, size_t position) {
  member.data_start = valid.start_of(position);
  if (member.valid.list != nullptr) return;
  member.valid = {valid.lengths().empty() ? member.batch_size : static_cast<uint32_t>(valid.lengths()[position])};
  member.train = member.valid;
}

void only_validate(Workload& workload, std::span<const Member> members) {
  workload.goal = Goal::validate;
  for (const Member& member : members) workload.call_rows = std::max<size_t>(workload.call_rows, member.valid.count);
}

FitLoop::FitLoop(StackState& state, const FitPlan& plan, FitProgress& progress, Monitor& monitor)
    : state_(state), members_(state.members), plan_(plan), progress_(progress), monitor_(monitor) {
  constexpr double kFirstRoundWork = 2e8;
  state.fitted.reset();
  place_members();
  const double row_work = state.training.rbegin()->second->network.cost_of_row();
  double step_work = 0;
  for (size_t member = 0; member < members_.size(); ++member) {
    step_work += (members_.all[member].batch_size + 8.0) * (row_work + 100);
    monitor.expect(static_cast<double>(plan.members[member].steps));
    monitor.set_elsewhere(member, member < device_starts_.front() || member >= device_starts_.back());
    if (progress.members[member].has_ended != 0) monitor.note(member, 1, NAN, plan.valid != nullptr);
  }
  round_steps_ = kFirstRoundWork / step_work;
  monitor.decide_with(world());
}

void FitLoop::place_members() {
  state_.note_data_in(plan_.data.memory());
  requests_ = state_.requests();
  divides_rows_ = state_.where.split == SplitBy::data && world().total(requests_.size()) > 1;
  if (divides_rows_) {
    device_starts_ = {0, members_.size()};
    return;
  }
  std::vector<double> work_before(1);
  for (size_t member = 0; member < members_.size(); ++member)
    work_before.push_back(work_before.back() + 1.0 * plan_.members[member].steps * members_.all[member].batch_size);
  rank_starts_ = cuts(work_before, 0, members_.size(), world().size());
  device_starts_ = cuts(work_before, rank_starts_[world().rank()], rank_starts_[world().rank() + 1], requests_.size());
}

Backend FitLoop::with_room_for(const FitData& data, Backend backend, Workload workload, bool validates) {
  workload.members = (device_starts_.back() - device_starts_.front()) / (device_starts_.size() - 1);
  // The engines for short batches and for validation come later, and each has all members again.
  if (!validates) workload.members *= 1 + int{data.is_specialised(workload.batch_size)} + int{plan_.valid != nullptr};
  if (!data.crowds(backend, workload)) return backend;
  monitor_.tell("On {} {}.", backend.device, kStreams);
  return streaming(std::move(backend));
}

Engines& FitLoop::engines_for(size_t member, size_t rows, bool validates) {
  const FitData& data = validates ? *plan_.valid : plan_.data;
  const size_t batch_size = validates ? rows : members_.all[member].batch_size;
  const bool in_shards = divides_rows_ && !validates;
  std::unique_ptr<Engines>& engines = engines_[{validates, !in_shards && data.is_specialised(batch_size) ? rows : 0}];
  if (engines) return *engines;

  const Network network = in_shards ? data.network_for_shards() : data.network_for(rows, batch_size);
  const bool is_first = !validates && !state_.fitted;
  if (is_first) state_.fitted = network;
  std::vector<Member> own = members_.all;
  for (size_t each = 0; validates && each < own.size(); ++each) give_validation_rows(own[each], data, each);
  Workload workload = members_.workload(network, std::ranges::max(own, {}, &Member::batch_size).batch_size);
  if (validates) only_validate(workload, own);
  workload.in_shards = in_shards;
  workload.has_groups = plan_.groups.count > 0;
  std::vector<Part> parts = validates ? std::vector{members_.judged()} : members_.learning_parts();
  if (!validates && plan_.patience > 0) parts.push_back(Part::best_weights);
  const auto place = [&] {
    auto backends = collect<Backend>(requests_, [&](const BackendRequest& request) {
      return with_room_for(data, choose_backend(request, workload, monitor_.notifier()), workload, validates);
    });
    if (is_first) state_.fitted_on = {backends[0].label(), backends[0].reason};
    if (is_first) is_on_cpu_ = std::ranges::none_of(backends, &Backend::is_gpu);
    if (in_shards) backends = {replicate(backends, divided_rows(data.most_rows(), backends.size()))};
    const auto devices = collect<Engines::Placed>(indices(device_starts_.size() - 1), [&](size_t device) {
      const Memory memory = in_shards ? std::nullopt : memory_of(backends[device]);
      return Engines::Placed{backends[device], device_starts_[device], device_starts_[device + 1], memory,
                             data.dataset(memory)};
    });
    engines = std::make_unique<Engines>(members_, own, plan_.groups, network, devices, parts);
  };
  try {
    place();
  } catch (const std::bad_alloc&) {
    if (state_.where.devices != "auto" || in_shards) throw;
    for (BackendRequest& request : requests_) request = {"cpu", request.engine};
    place();
  }
  return *engines;
}

int64_t FitLoop::steps_done(size_t member) const {
  return members_.all[member].step - static_cast<int64_t>(progress_.members[member].first_step);
}

int64_t FitLoop::next_point(size_t member) const {
  const auto [steps, between] = plan_.members[member];
  return std::min(steps, (static_cast<int64_t>(progress_.members[member].points) + 1) * between);
}

FitLoop::Chosen FitLoop::running() const {
  Chosen found = indices(device_starts_.back() - device_starts_.front(), device_starts_.front());
  std::erase_if(found, [&](size_t member) { return progress_.members[member].has_ended != 0; });
  return found;
}

/// A round of very many members would give each too few steps to repay bringing it into a core's cache.
FitLoop::Chosen FitLoop::next_in_turn(const Chosen& running) {
  constexpr int64_t kWorthwhileSteps = 32;
  const size_t fewest = size_t{256} * thread_count();
  if (!is_on_cpu_ || divides_rows_ || running.size() <= fewest) return running;
  const auto steps = static_cast<double>(std::min(kWorthwhileSteps, plan_.members[running[0]].between_points));
  if (round_steps_ >= steps) return running;
  const auto count = std::max(fewest, static_cast<size_t>(static_cast<double>(running.size()) * round_steps_ / steps));
  const size_t first = std::ranges::lower_bound(running, next_member_) - running.begin();
  Chosen chosen = collect<size_t>(indices(count, first), [&](size_t i) { return running[i % running.size()]; });
  next_member_ = chosen.back() + 1;
  return chosen;
}

bool FitLoop::train() {
  // Long enough for the wait at its end not to matter, and short enough for Ctrl-C.
  constexpr double kRoundSeconds = 0.25;
  for (bool is_first = true;; is_first = false) {
    const Chosen going = running();
    if (!world().any(!going.empty())) return false;
    if (monitor_.must_stop() || (!is_first && monitor_.leg_is_over())) return true;
    const double start = monitor_.seconds();
    const Chosen chosen = next_in_turn(going);
    const double share = going.empty() ? 1 : static_cast<double>(chosen.size()) / static_cast<double>(going.size());
    const int64_t steps = take_round(chosen, static_cast<int64_t>(std::clamp(round_steps_ / share, 1.0, 1e12)));
    const double seconds = std::max(monitor_.seconds() - start, 1e-6);
    round_steps_ = share * static_cast<double>(steps) * std::min(kRoundSeconds, monitor_.seconds_left()) / seconds;
    if (divides_rows_) round_steps_ = world().agree(round_steps_);

    close_point(collect_if<size_t>(
        chosen, [&](size_t member) { return steps_done(member) == next_point(member); }, std::identity()));
  }
}

int64_t FitLoop::take_round(const Chosen& running, int64_t most_steps) {
  std::map<size_t, std::pair<Engines*, std::vector<Segment>>> turns;  // by count of rows, as all ranks order them
  int64_t longest = 0;
  for (const size_t position : running) {
    const Member& member = members_.all[position];
    const Batch batch = member.next_batch();
    const bool is_specialised = !divides_rows_ && plan_.data.is_specialised(member.batch_size);
    int64_t steps = std::min(most_steps, next_point(position) - steps_done(position));
    if (is_specialised && !member.drops_last && member.train.count % member.batch_size != 0)
      steps = std::min<int64_t>(steps, std::max(1U, (member.train.count - batch.first) / member.batch_size));
    auto& [engines, segments] = turns[is_specialised ? batch.size : 0];
    if (engines == nullptr) engines = &engines_for(position, batch.size, false);
    segments.push_back({position, steps});
    longest = std::max(longest, steps);
  }

  for (const auto& entry : turns) {
    latest_ = entry.second.first;
    latest_->change([&](Engine& engine, size_t first) {
      const auto own = collect_if<Segment>(
          entry.second.second, [&](Segment segment) { return segment.slot - first < engine.size(); },
          [&](Segment segment) {
            return Segment{segment.slot - first, segment.steps};
          });
      if (!own.empty()) engine.advance(own);
      for (const Segment& segment : own) {
        double* sums = progress_.record_sums.data() + (first + segment.slot) * plan_.records;
        for (double& record : engine.records(segment.slot)) *sums++ += std::exchange(record, 0);
      }
    });
  }
  for (const size_t member : running) {
    const double done = static_cast<double>(steps_done(member)) / static_cast<double>(plan_.members[member].steps);
    const double loss =
        plan_.patience > 0 ? progress_.members[member].best_loss : members_.all[member].epoch_loss.mean();
    monitor_.note(member, done, loss, plan_.patience > 0);
  }
  return longest;
}

float& FitLoop::point_of(size_t member, size_t series) {
  const auto point = static_cast<size_t>(progress_.members[member].points);
  return progress_.history[(member * plan_.series.size() + series) * plan_.points + point];
}

void FitLoop::note_training(size_t member) {
  const LossSum loss = members_.all[member].epoch_loss;
  point_of(member, 0) = static_cast<float>(loss.mean());
  for (size_t record = 0; record < plan_.records; ++record)
    point_of(member, 1 + record) =
        static_cast<float>(progress_.record_sums[member * plan_.records + record] / loss.weight);
}

std::vector<double> FitLoop::validate(const Chosen& members) {
  std::map<Engines*, Chosen> turns;
  for (const size_t position : members) {
    Member member = members_.all[position];
    give_validation_rows(member, *plan_.valid, position);
    turns[&engines_for(position, member.valid.count, true)].push_back(position);
  }
  std::vector<double> losses(members_.size());
  for (const auto& turn : turns) {
    turn.first->read([&](Engine& engine, size_t first) {
      const std::vector<size_t> slots = slots_in(engine, first, turn.second);
      if (slots.empty()) return;
      for (auto slot = slots.begin(); const LossSum loss : engine.validate(slots)) {
        const size_t member = first + *slot;
        size_t series = 1 + plan_.records;
        point_of(member, series) = static_cast<float>(losses[member] = loss.mean());
        for (double& sum : engine.records(*slot++))
          point_of(member, ++series) = static_cast<float>(std::exchange(sum, 0) / loss.weight);
      }
    });
  }
  return losses;
}

void FitLoop::close_point(const Chosen& members) {
  const std::vector<double> losses = plan_.valid != nullptr ? validate(members) : std::vector<double>();
  Chosen improved;
  for (const size_t member : members) {
    note_training(member);
    members_.all[member].epoch_loss = {};
    std::fill_n(progress_.record_sums.data() + member * plan_.records, plan_.records, 0);
    FitProgress::OfMember& own = progress_.members[member];
    ++own.points;
    if (plan_.patience > 0 && losses[member] < own.best_loss) {
      improved.push_back(member);
      own.best_loss = losses[member];
      own.waited = 0;
    } else {
      ++own.waited;
    }
    if (steps_done(member) < plan_.members[member].steps && (plan_.patience == 0 || own.waited < plan_.patience))
      continue;
    own.has_ended = 1;
    if (plan_.patience > 0) monitor_.note(member, 1, own.best_loss, true);
  }
  if (improved.empty()) return;
  latest_->change([&](Engine& engine, size_t first) { engine.keep_best(slots_in(engine, first, improved)); });
}

void FitLoop::gather() {
  HostVectors<float>& vectors = members_.vectors();
  if (divides_rows_ || world().size() == 1) return;
  std::vector<Part> parts = members_.learning_parts();
  if (plan_.patience > 0) parts.push_back(Part::best_weights);
  for (const Part part : parts) {
    const Buffer<float>& all = members_.vectors_to_change().all(part);
    world().fill_in(std::span(all.data(), all.size()), rank_starts_, vectors.stride());
  }
  std::vector<Member> theirs = members_.all;  // whose lists of rows are other processes'
  world().fill_in(std::span(theirs), rank_starts_);
  for (size_t member = 0; member < theirs.size(); ++member) {
    members_.all[member].step = theirs[member].step;
    members_.all[member].epoch_loss = theirs[member].epoch_loss;
  }
  world().fill_in(std::span(progress_.members), rank_starts_);
  world().fill_in(std::span(progress_.record_sums), rank_starts_, plan_.records);
  world().fill_in(std::span(progress_.history), rank_starts_, plan_.series.size() * plan_.points);
}

FitHistory FitLoop::history() {
  const auto is_between_points = [&](size_t member) { return members_.all[member].epoch_loss.weight > 0; };
  const auto unfinished = collect_if<size_t>(running(), is_between_points, std::identity());
  for (const size_t member : unfinished) note_training(member);
  if (plan_.valid != nullptr && !monitor_.interrupted()) validate(unfinished);
  gather();

  FitHistory history;
  for (size_t member = 0; member < members_.size(); ++member) {
    const FitProgress::OfMember& own = progress_.members[member];
    const size_t points = static_cast<size_t>(own.points) + (is_between_points(member) ? 1 : 0);
    history.step.resize(std::max(history.step.size(), points));
    for (size_t point = 0; point < points; ++point) {
      const auto planned = static_cast<int64_t>(point + 1) * plan_.members[member].between_points;
      const int64_t step = static_cast<int64_t>(own.first_step) + std::min(planned, steps_done(member));
      history.step[point] = std::max(history.step[point], step);
    }
  }
  const size_t points = history.step.size();
  for (size_t series = 0; series < plan_.series.size(); ++series) {
    Array& array = series == 0 ? history.loss : history.values[plan_.series[series]];
    array = zeros({members_.size(), points});
    for (size_t member = 0; member < members_.size(); ++member) {
      std::copy_n(&progress_.history[(member * plan_.series.size() + series) * plan_.points], points,
                  array.values.data() + member * points);
    }
  }
  return history;
}

}  // namespace manyfit
