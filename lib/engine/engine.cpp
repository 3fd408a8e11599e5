#include "lib/engine/engine.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/program/recognise.hpp"

namespace manyfit {
namespace {

/// Calls `use(its array's numbers, their place among all members' vectors, their count)` for each member's variables.
template <class T>
void for_each_array(const Engine& engine, ByVariable<T> arrays, const auto& use) {
  const Network& network = engine.network();
  for (auto array = arrays.begin(); const Network::Place& place : network.places()) {
    if (place.holder != Network::Holder::member) continue;
    for (size_t slot = 0; *array != nullptr && slot < engine.size(); ++slot)
      use(*array + slot * place.size, slot * network.parameters() + place.offset, place.size);
    ++array;
  }
}

void take_weights(Engine& engine, ByVariable<const float> weights) {
  if (weights.empty()) return;
  std::vector<float> all(engine.size() * engine.network().parameters());
  for_each_array(engine, weights, [&](const float* own, size_t at, size_t size) { std::copy_n(own, size, &all[at]); });
  engine.write(Part::weights, 0, all);
}

/// The parameters' gradient of a backward pass, which then leaves no trace in the engine.
std::vector<float> apart(Engine& engine, const auto& pass) {
  const size_t size = engine.size() * engine.network().parameters();
  std::vector<float> found(size);
  std::vector<float> gradient(size);
  std::vector<float> weights(engine.network().computation().updates.empty() ? 0 : size);
  engine.read(Part::gradient, 0, gradient);
  if (!weights.empty()) engine.read(Part::weights, 0, weights);
  const auto restore = [&] {
    engine.write(Part::gradient, 0, gradient);
    if (!weights.empty()) engine.write(Part::weights, 0, weights);
  };
  try {
    engine.write(Part::gradient, 0, found);
    pass();
    engine.read(Part::gradient, 0, found);
  } catch (...) {
    restore();
    throw;
  }
  restore();
  return found;
}

}  // namespace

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

std::shared_ptr<Tape> Engine::forward_taped(const OpenPass& pass, std::span<float> outputs) {
  take_weights(*this, pass.weights);
  forward(all_slots(), pass.inputs, Mode::training, outputs);
  return nullptr;
}

void Engine::backward_taped(const OpenPass& pass, const Tape* /*tape*/, std::span<const float> output_gradient,
                            const Gradients& gradients) {
  take_weights(*this, pass.weights);
  const std::span<float> by_inputs = gradients.by_inputs;
  std::vector<float> each(pass.inputs.shared ? size() * by_inputs.size() : 0);
  const auto run = [&] { backward(all_slots(), pass.inputs, output_gradient, each.empty() ? by_inputs : each); };
  if (gradients.adds) {
    run();
  } else if (const std::vector<float> found = apart(*this, run); !gradients.by_weights.empty()) {
    for_each_array(*this, gradients.by_weights,
                   [&](float* own, size_t at, size_t size) { std::copy_n(&found[at], size, own); });
  }
  if (each.empty()) return;
  std::ranges::fill(by_inputs, 0);
  for (auto next = each.begin(); next != each.end();) {
    for (float& value : by_inputs) value += *next++;
  }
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
