#include "ensemble/stack/tapes.hpp"

#include <algorithm>

namespace manyfit {
namespace {

bool have_same_bits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

}  // namespace

void Tapes::drop_stale() {
  // Shared weights change unseen.
  if (version_ != members_.version() || members_.are_shared()) clear();
  version_ = members_.version();
}

std::span<const float> Tapes::values_of(const GraphPointer& graph, Inputs inputs) const {
  return {inputs.x.floats, (inputs.shared ? 1 : members_.size()) * inputs.rows * graph->network.inputs()};
}

std::vector<float> Tapes::states() const {
  std::vector<float> all;
  const size_t first = members_.layout.trained();
  for (size_t member = 0; first < members_.length() && member < members_.size(); ++member) {
    const float* own = members_.vectors().of(Part::weights, member);
    all.insert(all.end(), own + first, own + members_.length());
  }
  return all;
}

void Tapes::forward(Engine& engine, const GraphPointer& graph, OpenPass pass, std::span<float> outputs) {
  constexpr size_t kMost = 3;
  drop_stale();
  pass.wants_tape =
      gone_back_.contains({graph.get(), pass.inputs.rows}) && pass.inputs.x.bytes == nullptr && !members_.are_shared();
  if (pass.wants_tape && entries_.size() == kMost) entries_.erase(entries_.begin());
  std::shared_ptr<Tape> tape = engine.forward_taped(pass, outputs);
  if (!tape) return;
  const std::span<const float> x = values_of(graph, pass.inputs);
  entries_.push_back({graph, pass.inputs.rows, {x.begin(), x.end()}, states(), std::move(tape)});
}

const Tape* Tapes::find(const GraphPointer& graph, Inputs inputs) {
  constexpr size_t kMostSizes = 4096;
  if (gone_back_.size() == kMostSizes) gone_back_.clear();
  gone_back_.insert({graph.get(), inputs.rows});
  drop_stale();
  if (entries_.empty() || inputs.x.bytes != nullptr) return nullptr;
  const std::vector<float> now = states();
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& each) {
    return each.graph == graph && each.rows == inputs.rows && have_same_bits(each.states, now) &&
           have_same_bits(each.x, values_of(graph, inputs));
  });
  return found != entries_.rend() ? found->tape.get() : nullptr;
}

}  // namespace manyfit
