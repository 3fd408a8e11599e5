#include "ensemble/own/initial_values.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/node.hpp"

namespace manyfit {
namespace {

using Vectors = std::vector<std::vector<float>>;

/// The values that one parameter has in all members.
class Distribution {
 public:
  Distribution(const Network::Place& place, const Vectors& members) : offset_(place.offset), size_(place.size) {
    constexpr size_t kEnough = 1 << 16;
    for (const std::vector<float>& member : members) {
      if (values_.size() < kEnough) values_.insert(values_.end(), &member[offset_], &member[offset_] + size_);
    }
    std::ranges::sort(values_);
  }

  /// Between two neighbours, so that members differ even if there are few values.
  void draw(Random random, uint32_t stream, std::span<float> vector) const {
    for (size_t i = 0; i < size_; ++i) {
      const float unit = signed_unit(random.draw(Purpose::initial_weights, i / 4, stream).word[i % 4]);
      const double place = (1.0 + unit) / 2 * static_cast<double>(values_.size() - 1);
      const auto below = static_cast<size_t>(place);
      vector[offset_ + i] = std::lerp(values_[below], values_[std::min(below + 1, values_.size() - 1)],
                                      static_cast<float>(place - std::floor(place)));
    }
  }

 private:
  size_t offset_;
  size_t size_;
  std::vector<float> values_;
};

}  // namespace

InitialValues::InitialValues(const Network& layout, Make make) : make_(std::move(make)) {
  for (const auto& [variable, holder, offset, size] : layout.places()) {
    if (holder == Network::Holder::member) stretches_[variable->name] = {offset, size};
  }
}

InitialValues::InitialValues(const Network& layout, Vectors members) : InitialValues(layout, Make()) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  std::erase_if(members, [&](const std::vector<float>& member) { return !std::ranges::all_of(member, is_finite); });
  if (members.empty()) refuse("All members of the stack given to ⟦network⟧ have diverged, so none shows how to begin.");

  const auto is_trained = [](const Network::Place& place) { return place.variable->role == graph::Role::parameter; };
  auto parameters = collect_if<Distribution>(layout.places(), is_trained,
                                             [&](const Network::Place& place) { return Distribution(place, members); });
  size_t kept = layout.parameters() - layout.trained();
  for (const auto& [state, value] : layout.computation().updates) kept -= graph::count_of(state.shape());
  if (kept > 0) {
    remark_ = fmt::format(
        "keeps {} frozen or constant values of the stack, and draws its other weights anew. If those values were "
        "learned "
        "from these rows, held-out scores flatter. If they are for unscaled inputs, give ⟦scale=none⟧",
        kept);
  }

  make_ = [members = std::move(members), parameters = std::move(parameters)](uint64_t seed, int id) {
    std::vector<float> vector = members[id % members.size()];
    for (uint32_t stream = 0; const Distribution& parameter : parameters)
      parameter.draw({seed, static_cast<uint32_t>(id)}, stream++, vector);
    return vector;
  };
}

std::vector<float> InitialValues::of(const Network& network, uint64_t seed, int id) const {
  std::vector<float> vector(network.parameters());
  network.initial_weights({seed, static_cast<uint32_t>(id)}, vector);
  const std::vector<float> made = make_(seed, id);
  for (const Network::Place& place : network.places()) {
    const auto own = stretches_.find(place.variable->name);
    if (own == stretches_.end() || place.holder != Network::Holder::member) continue;
    const auto [offset, size] = own->second;
    if (offset + size > made.size()) fail("A new member lacks the values of '{}'.", own->first);
    std::copy_n(&made[offset], size, &vector[place.offset]);
  }
  return vector;
}

}  // namespace manyfit
