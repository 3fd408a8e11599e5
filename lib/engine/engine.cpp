#include "lib/engine/engine.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/program/recognise.hpp"

namespace manyfit {

bool StackSpec::averages() const {
  return has_average || std::ranges::any_of(members, [](const Member& member) { return member.optimizer.average > 0; });
}

Engine::Engine(StackSpec spec)
    : spec_(std::move(spec)),
      averages_(spec_.averages()),
      record_count_(spec_.network.records()),
      records_(size() * record_count_) {}

std::vector<size_t> Engine::all_slots() const { return indices(size()); }

std::vector<double> Engine::accumulate(Slots /*slots*/, std::span<const BatchShard> /*shards*/) {
  fail("This engine takes only whole batches.");
}

bool Engine::any_drops(Slots slots) const {
  return std::ranges::any_of(slots, [&](size_t slot) { return member(slot).dropout > 0; });
}

std::vector<GroupStretch> Engine::group_stretches(bool in_kernel_order) const {
  std::vector<GroupStretch> stretches;
  const std::vector<Network::Place>& places = network().places();
  for (size_t index = 0, own = 0; spec_.groups.count > 0 && index < places.size(); ++index) {
    const Network::Place& place = places[index];
    if (place.holder != Network::Holder::member) continue;
    const size_t group = spec_.groups.of_variable[own++];
    const size_t start = in_kernel_order ? network().recognised().homes[index].offset : place.offset;
    if (start < network().trained()) stretches.push_back({start + place.size, group});
  }
  std::ranges::sort(stretches, {}, &GroupStretch::end);
  return stretches;
}

void Engine::start_from(size_t first_slot, std::span<const float> weights) {
  write(Part::weights, first_slot, weights);
  if (averages_) write(Part::average, first_slot, weights);
}

void Engine::initialize() {
  constexpr size_t kFloatsPerWrite = 1 << 20;
  const size_t parameters = network().parameters();
  const size_t members_per_write = std::max<size_t>(1, kFloatsPerWrite / parameters);
  std::vector<float> weights;
  for (size_t first = 0; first < size(); first += members_per_write) {
    const size_t count = std::min(members_per_write, size() - first);
    weights.resize(count * parameters);
    parallel_for(count, [&](size_t i, int /*worker*/) {
      network().initial_weights(member(first + i).random, std::span(weights).subspan(i * parameters, parameters));
    });
    start_from(first, weights);
  }
}

}  // namespace manyfit
