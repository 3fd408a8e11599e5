#include "lib/engine/engine.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {

std::vector<size_t> Engine::all_slots() const { return indices(size()); }

std::vector<double> Engine::accumulate(Slots /*slots*/, std::span<const BatchShard> /*shards*/) {
  fail("This engine takes only whole batches.");
}

bool Engine::any_drops(Slots slots) const {
  return std::ranges::any_of(slots, [&](size_t slot) { return member(slot).dropout > 0; });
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
    write(Part::weights, first, weights);
  }
}

}  // namespace manyfit
