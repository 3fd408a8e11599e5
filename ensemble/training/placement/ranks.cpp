#include "ensemble/training/placement/ranks.hpp"

#include <algorithm>
#include <utility>

#include "ensemble/training/state/flat_state.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

void broadcast(MemberSet& set, std::span<const size_t> members, int root) {
  const bool sends = root == world().rank();
  std::vector<FlatState> states;
  std::vector<float> vectors;
  for (const size_t member : members.first(sends ? members.size() : 0)) {
    states.push_back(flatten(set.members[member]));
    for_each_vector(set.members[member],
                    [&](std::span<float> values) { vectors.insert(vectors.end(), values.begin(), values.end()); });
  }
  world().broadcast(states, root);
  world().broadcast(vectors, root);

  const float* next = vectors.data();
  for (size_t i = 0; !sends && i < members.size(); ++i) {
    restore(set.members[members[i]], set.parameters(members[i]), states[i]);
    for_each_vector(set.members[members[i]], [&](std::span<float> values) {
      std::copy_n(std::exchange(next, next + values.size()), values.size(), values.begin());
    });
  }
}

}  // namespace

/// The longest first, each to the part that has least so far (Graham 1969).
Partition partition(const MemberSet& set, std::span<const size_t> members, size_t parts) {
  if (parts == 1) return {{members.begin(), members.end()}};
  std::vector<std::pair<double, size_t>> queue;
  for (const size_t member : members) {
    const MemberState& state = set.members[member];
    queue.emplace_back(-(state.settings->epochs - state.epochs + 1e-3) * set.epoch_cost(member), member);
  }
  std::ranges::sort(queue);

  Partition all(parts);
  std::vector<double> work(parts);
  for (const auto& [minus_cost, member] : queue) {
    const auto part = std::ranges::min_element(work) - work.begin();
    work[part] -= minus_cost;
    all[part].push_back(member);
  }
  for (std::vector<size_t>& part : all) std::ranges::sort(part);
  return all;
}

void all_gather(MemberSet& set, const Partition& by_rank) {
  if (by_rank.size() == 1) return;
  for (int rank = 0; rank < world().size(); ++rank) {
    // In pieces, so that a message is never a second copy of all the weights.
    constexpr size_t kFloatsAtOnce = 1 << 22;
    for (std::span left(by_rank[rank]); !left.empty();) {
      size_t count = 0;
      for (size_t floats = 0; count < left.size() && floats < kFloatsAtOnce; ++count)
        floats += set.parameters(left[count]);
      broadcast(set, left.first(count), rank);
      left = left.subspan(count);
    }
  }
}

}  // namespace manyfit
