#include "ensemble/prediction/predictor.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ensemble/prediction/by_blocks.hpp"
#include "lib/core/fail.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

constexpr size_t kRowsAtOnce = 2048;
constexpr size_t kValuesAtOnce = 1 << 20;
constexpr size_t kUnitsAtOnce = 1 << 22;  // a stacked engine holds every layer's values

/// How many rows, of all members together, one call of this network's engine may have.
size_t most_member_rows(const Head& head, const Network& network) {
  return std::max<size_t>(1, std::min(kValuesAtOnce / head.width, kUnitsAtOnce / network.units()));
}

/// Some rows' inputs, as far as this rank holds them.
class HeldInputs {
 public:
  void gather(const Dataset& data, size_t width, Rows rows, RowRange wanted) {
    wanted_ = wanted.count;
    is_divided_ = data.is_divided();
    if (rows.list == nullptr && !is_divided_) {
      inputs_ = {data.x + wanted.first * width, wanted.count};
      return;
    }
    places_.clear();
    gathered_.resize(wanted.count * width);
    for (size_t i = 0; i < wanted.count; ++i) {
      const size_t row = rows[wanted.first + i];
      if (!data.held.has(row)) continue;
      data.x.read((row - data.held.first) * width, 0, width, &gathered_[places_.size() * width]);
      places_.push_back(i);
    }
    inputs_ = {gathered_.data(), places_.size()};
  }

  /// `outputs` is [slots, wanted rows, outputs].
  void forward(Engine& engine, Slots slots, std::span<float> outputs) const {
    if (!is_divided_) return engine.forward(slots, inputs_, Mode::predicting, outputs);
    const size_t width = engine.network().outputs();
    std::vector<float> own(slots.size() * places_.size() * width);
    if (!own.empty()) engine.forward(slots, inputs_, Mode::predicting, own);
    std::ranges::fill(outputs, 0);
    for (size_t i = 0; i < own.size() / width; ++i)
      std::copy_n(&own[i * width], width,
                  &outputs[(i / places_.size() * wanted_ + places_[i % places_.size()]) * width]);
    world().sum(outputs);
  }

 private:
  Inputs inputs_{};
  size_t wanted_ = 0;
  bool is_divided_ = false;
  std::vector<float> gathered_;
  std::vector<size_t> places_;  ///< of the gathered rows among the wanted
};

/// For predicting.
std::unique_ptr<Engine> copy_on_cpu(Engine& engine) {
  const Network& network = engine.network();
  auto copy = choose_backend({.devices = "cpu"}, {.network = network, .members = engine.size()})
                  .make({.network = network, .members = std::vector<Member>(engine.size())});
  std::vector<float> weights(network.parameters());
  for (size_t slot = 0; slot < engine.size(); ++slot) {
    engine.read(Part::weights, slot, weights);
    copy->write(Part::weights, slot, weights);
  }
  return copy;
}

}  // namespace

std::vector<size_t> stack_after_stack(const Model& model, std::span<const size_t> members) {
  std::vector<size_t> ordered(members.begin(), members.end());
  std::ranges::stable_sort(ordered, {}, [&](size_t member) { return model.members[member].network; });
  return ordered;
}

double cost_of_predicting(const Model& model) {
  constexpr size_t kPerOutput = 200;
  const auto of_outputs = static_cast<double>(kPerOutput * model.features.outputs());
  double cost = 0;
  for (const MemberState& member : model.members)
    cost += member.weights.empty() ? 0 : model.networks[member.network].cost_of_row() + of_outputs;
  return cost;
}

Work work_of_predicting(const Model& model, size_t rows) {
  std::vector<double> by_network(model.networks.size());
  for (const MemberState& member : model.members) by_network[member.network] += member.weights.empty() ? 0 : 1;
  const Head head(model.features);
  Work work;
  for (size_t i = 0; i < by_network.size(); ++i) {
    if (by_network[i] == 0) continue;
    const Network& network = model.networks[i];
    const size_t member_rows = most_member_rows(head, network);
    const auto each = static_cast<double>(std::clamp<size_t>(rows, 1, std::min(kRowsAtOnce, member_rows)));
    const double members = std::min(by_network[i], static_cast<double>(member_rows) / each);
    work.add_calls(network, {.count = static_cast<double>(rows) / each * by_network[i] / members,
                             .members = members,
                             .rows = each,
                             .copied_floats = each * (network.inputs() + members * network.outputs())});
  }
  return work;
}

Predictor::Predictor(const Model& model, const BackendRequest& request, const Notify& warn)
    : Predictor(model, request, model.with_weights(), &MemberState::weights, warn) {}

Predictor::Predictor(const Model& model, const BackendRequest& request, std::span<const size_t> members,
                     const WeightsOf& weights_of, const Notify& warn)
    : model_(model), head_(model.features), members_(stack_after_stack(model, members)) {
  if (!model.groups.empty()) refuse("This cannot be done with a model that was trained with ⟦per⟧.");
  std::set<std::string> warnings;
  const auto load = [&](std::span<const size_t> stack, const BackendRequest& where) {
    const Network& network = model.networks[model.members[stack.front()].network];
    const Backend backend = choose_backend(where, {.network = network, .members = stack.size(), .goal = Goal::predict},
                                           [&](const std::string& text) { warnings.insert(text); });
    auto engine = backend.make({.network = network, .members = std::vector<Member>(stack.size())});
    for (size_t slot = 0; slot < stack.size(); ++slot)
      engine->write(Part::weights, slot, weights_of(model.members[stack[slot]]));
    engines_.push_back(std::move(engine));
    uses_gpu_ |= backend.is_gpu();
  };
  std::map<uint32_t, std::vector<size_t>> by_network;
  for (const size_t member : members) by_network[model.members[member].network].push_back(member);
  for (const auto& [index, own] : by_network) {
    try {
      load(own, request);
    } catch (const std::bad_alloc&) {
      // Members that a GPU trained in waves need not fit on it together, and their training must not be lost for that.
      load(own, {.devices = "cpu"});
    }
  }
  if (warn) std::ranges::for_each(warnings, warn);
}

size_t Predictor::bytes() const {
  size_t weights = 0;
  for (const auto& engine : engines_) weights += engine->size() * engine->network().parameters();
  return weights * sizeof(float);
}

void Predictor::run(const Dataset& data, Rows rows, const Take& take, const Intercept& intercept) {
  const size_t outputs = model_.features.outputs();
  size_t member_rows = SIZE_MAX;
  for (const auto& engine : engines_) member_rows = std::min(member_rows, most_member_rows(head_, engine->network()));

  const Tempering tempering = this->tempering();
  HeldInputs inputs;
  std::vector<float> values;
  std::vector<float> forecasts;
  const auto offset_of = [&](size_t row) { return data.y[(size_t{rows[row]} + 1) * data.y_columns - 1]; };
  for (size_t first_row = 0, count = 0; first_row < rows.count; first_row += count) {
    count = std::min({kRowsAtOnce, member_rows, rows.count - first_row});
    inputs.gather(data, model_.features.inputs(), rows, {first_row, count});
    for (size_t done = 0; auto& engine : engines_) {
      const std::vector<size_t> slots = engine->all_slots();
      for (std::span left(slots); !left.empty();) {
        const size_t members = std::min(member_rows / count, left.size());
        values.resize(members * count * outputs);
        try {
          inputs.forward(*engine, left.first(members), values);
        } catch (const std::bad_alloc&) {
          if (!uses_gpu_) throw;
          engine = copy_on_cpu(*engine);  // as if its weights had not fitted
          inputs.forward(*engine, left.first(members), values);
        }
        const bool as_they_are = head_.width == head_.targets;
        forecasts.resize(as_they_are ? 0 : members * count * head_.width);
        const Piece piece{done, members, first_row, count, head_.width, as_they_are ? values : forecasts};
        if (intercept) intercept(piece, values);
        by_blocks(as_they_are ? 0 : members * count, head_.width, [&](size_t first, size_t end) {
          for (size_t at = first; at < end; ++at) {
            head_.forecast(&values[at * outputs], head_.objective.offset ? offset_of(first_row + at % count) : 0,
                           tempering, &forecasts[at * head_.width]);
          }
        });
        take(piece);
        done += members;
        left = left.subspan(members);
      }
    }
  }
}

}  // namespace manyfit
