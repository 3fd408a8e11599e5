#include "ensemble/training/placement/placer.hpp"

#include <map>
#include <set>

#include <fmt/format.h>

#include "ensemble/training/placement/devices.hpp"
#include "ensemble/training/placement/ranks.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/core/parallel.hpp"
#include "lib/engine/streaming.hpp"

namespace manyfit {
namespace {

void record_use_of(const Backend& backend, MemberSet& set) {
  const std::string engine = name_of(backend.engine);
  set.engine = set.engine.empty() || set.engine == engine ? engine : "mixed";
  if (std::ranges::count(set.devices, backend.device) == 0) set.devices.push_back(backend.device);
  if (set.engine_reason.empty()) set.engine_reason = backend.reason;
  if (set.engine == "mixed") set.engine_reason = "each shape has the engine that suits it";
}

/// The stacks of a wave share the data, so on one device either all stream it or none does.
void stream_where_crowded(std::span<const std::shared_ptr<Placement>> placements, MemberSet& set, const Notify& warn) {
  std::set<size_t> crowded;
  for (const auto& own : placements) {
    if (own->is_crowded) crowded.insert(own->device);
  }
  for (const auto& own : placements) {
    if (!crowded.contains(own->device)) continue;
    own->backend = streaming(std::move(own->backend));
    tell(warn, "On {} {}.", own->backend.device, kStreams);
  }
  if (!crowded.empty() && !set.engine_reason.ends_with(kStreams))
    set.engine_reason += fmt::format("{}{}", set.engine_reason.empty() ? "" : "; ", kStreams);
}

}  // namespace

void Placer::weigh(const MemberSet& set, double runs, double fraction) {
  std::map<uint32_t, double> longest;  // steps, by network
  for (; weighed_ < set.members.size() && !set.members[weighed_].refit_of; ++weighed_) {
    const MemberState& member = set.members[weighed_];
    const double epochs = runs * member.settings->epochs;
    const double steps = epochs * static_cast<double>(member.steps_per_epoch());
    work_.add_training(set.networks[member.network], fraction * epochs * member.train_rows, fraction * steps);
    longest[member.network] = std::max(longest[member.network], steps);
  }
  if (longest.empty()) return;
  const bool may_fuse = settings_.engine != EngineKind::stacked && !shards_batches();
  for (const auto& [network, steps] : longest) work_.add_stack(set.networks[network], steps, may_fuse);
  // Only CUDA could count the GPUs, so each machine is taken to have one.
  const Means means{world().total(thread_count()), world().total(world().local_rank() == 0 ? 1 : 0),
                    world().agree(settings_.time_limit.value_or(INFINITY))};
  case_for_cpu_ = case_for_cpu(work_, means);
}

std::vector<PlacedMember> Placer::assign(MemberSet& set, std::span<const size_t> members, size_t result_bytes,
                                         const Notify& warn) const {
  const std::vector<BackendRequest> requests = backend_requests(settings_, case_for_cpu_);
  const size_t together = data_.divides_rows() ? requests.size() : 1;
  const auto network_of = [&](size_t member) { return set.members[member].network; };
  const HostMemory memory{available_memory(), result_bytes};
  std::vector<std::shared_ptr<Placement>> placements;
  std::vector<PlacedMember> all;
  for (size_t device = 0; std::vector<size_t> & own : partition(set, members, requests.size() / together)) {
    std::ranges::stable_sort(own, std::less(), network_of);
    for (auto first = own.begin(); first != own.end();) {
      const auto last = std::ranges::upper_bound(first, own.end(), network_of(*first), std::less(), network_of);
      const auto placement = placements.emplace_back(
          std::make_shared<Placement>(place(set, {first, last}, {&requests[device], together}, memory, warn)));
      placement->device = device;
      for (; first != last; ++first) all.push_back({*first, placement});
    }
    ++device;
  }
  stream_where_crowded(placements, set, warn);
  size_waves(std::move(placements));
  std::ranges::sort(all, {}, [&](const PlacedMember& own) { return std::pair(network_of(own.member), own.member); });
  return all;
}

Placement Placer::place(MemberSet& set, std::span<const size_t> members, std::span<const BackendRequest> devices,
                        HostMemory memory, const Notify& warn) const {
  const Division division = data_.division(devices.size(), settings_.accumulate);
  Workload workload{.network = set.networks[set.members[members.front()].network],
                    .members = members.size(),
                    .data_bytes = data_.divides_rows() || data_.bootstrap_seed ? 0 : data_.list_bytes(),
                    .row_list_bytes = data_.own_list_bytes(),
                    .in_shards = shards_batches(),
                    .result_bytes = memory.for_results,
                    .host_bytes = memory.free};
  count_data(workload, {division.rows.back().count, data_.arrays.x, data_.arrays.y, data_.arrays.y_columns});
  for (const size_t member : members) {
    workload.batch_size = std::max(workload.batch_size, set.members[member].batch_size());
    workload.averages |= set.members[member].settings->average > 0;
    workload.drops |= set.members[member].settings->dropout > 0;
  }
  workload.batch_size = division.rows_at_once(workload.batch_size, data_.row_devices);

  std::vector<Backend> backends;
  for (const BackendRequest& device : devices)
    record_use_of(backends.emplace_back(choose_backend(device, workload, warn)), set);
  const bool is_crowded =
      std::ranges::any_of(backends, [&](const Backend& own) { return crowds_waves(own, workload, memory_limit()); });
  // The fused CPU engine takes a large batch in pieces by itself.
  const bool needs_passes = settings_.accumulate > 1 && backends[0].engine == EngineKind::stacked;
  Backend backend = data_.divides_rows() || needs_passes ? replicate(std::move(backends), division) : backends[0];
  return {std::move(backend), std::move(workload), is_crowded};
}

size_t Placer::memory_limit() const {
  return settings_.memory_limit ? static_cast<size_t>(std::clamp(*settings_.memory_limit * 1e9, 1.0, 1e18)) : 0;
}

void Placer::size_waves(std::vector<std::shared_ptr<Placement>> placements) const {
  if (placements.empty()) return;
  const auto size_wave = [&](const std::shared_ptr<Placement>& own) {
    own->wave_size = std::max<size_t>(1, own->backend.wave_size(own->workload, memory_limit()));
  };
  // The largest goes first and alone, so that a refusal names what the whole job needs.
  std::ranges::stable_sort(placements, std::greater(),
                           [](const auto& own) { return own->workload.network.parameters(); });
  size_wave(placements.front());
  const auto others = std::span(placements).subspan(1);
  // Each call lowers a network, and a sweep may have hundreds. Replicas ask the other ranks, so they keep their order.
  if (shards_batches() || std::ranges::any_of(others, [](const auto& own) { return own->backend.is_gpu(); })) {
    std::ranges::for_each(others, size_wave);
  } else {
    parallel_for(others.size(), [&](size_t index, int /*worker*/) { size_wave(others[index]); });
  }
}

}  // namespace manyfit
