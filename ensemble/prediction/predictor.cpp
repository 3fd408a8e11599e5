#include "ensemble/prediction/predictor.hpp"

#include <algorithm>

#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

constexpr size_t kRowsAtOnce = 2048;
constexpr size_t kValuesAtOnce = 1 << 20;
constexpr size_t kUnitsAtOnce = 1 << 22;  // a stacked engine holds every layer's values

std::vector<size_t> with_weights(const Model& model) {
  std::vector<size_t> members;
  for (size_t i = 0; i < model.members.size(); ++i) {
    if (!model.members[i].weights.empty()) members.push_back(i);
  }
  return members;
}

std::unique_ptr<Engine> loaded_engine(const Model& model, std::span<const size_t> members,
                                      const BackendRequest& request) {
  const Network& network = model.networks[model.members[members.front()].network];
  auto engine = choose_backend(request, {.network = network, .members = members.size()})
                    .make({.network = network, .members = std::vector<Member>(members.size())});
  for (size_t slot = 0; slot < members.size(); ++slot)
    engine->write(Part::weights, slot, model.members[members[slot]].weights);
  return engine;
}

}  // namespace

Predictor::Predictor(const Model& model, const BackendRequest& request)
    : Predictor(model, request, with_weights(model)) {}

Predictor::Predictor(const Model& model, const BackendRequest& request, std::span<const size_t> members)
    : model_(model), head_(model.features) {
  std::map<uint32_t, std::vector<size_t>> by_network;
  for (const size_t member : members) by_network[model.members[member].network].push_back(member);
  for (const auto& [index, own] : by_network) {
    std::unique_ptr<Engine> engine;
    try {
      engine = loaded_engine(model, own, request);
    } catch (const std::bad_alloc&) {
      // Members that a GPU trained in waves need not fit on it together, and their training must not be lost for that.
      engine = loaded_engine(model, own, {.devices = "cpu"});
    }
    members_.insert(members_.end(), own.begin(), own.end());
    engines_.push_back(std::move(engine));
  }
}

void Predictor::run(const Dataset& data, Rows rows, const std::function<void(const Piece&)>& take) {
  const size_t outputs = model_.features.outputs();
  size_t member_rows = kValuesAtOnce / head_.width;
  for (const auto& engine : engines_) member_rows = std::min(member_rows, kUnitsAtOnce / engine->network().units());
  member_rows = std::max<size_t>(member_rows, 1);

  const size_t width = model_.features.inputs();
  std::vector<float> gathered;
  std::vector<float> values;
  std::vector<float> forecasts;
  const auto offset_of = [&](size_t row) {
    return head_.objective.offset ? data.y[(size_t{rows[row]} + 1) * data.y_columns - 1] : 0;
  };
  for (size_t first_row = 0, count = 0; first_row < rows.count; first_row += count) {
    count = std::min({kRowsAtOnce, member_rows, rows.count - first_row});
    if (rows.list != nullptr) {
      gathered.resize(count * width);
      for (size_t i = 0; i < count; ++i) std::copy_n(data.x + rows[first_row + i] * width, width, &gathered[i * width]);
    }
    const Inputs inputs{rows.list != nullptr ? gathered.data() : data.x + first_row * width, count};
    for (size_t done = 0; const auto& engine : engines_) {
      const std::vector<size_t> slots = engine->all_slots();
      for (std::span left(slots); !left.empty();) {
        const size_t members = std::min(member_rows / count, left.size());
        values.resize(members * count * outputs);
        engine->forward(left.first(members), inputs, Mode::predicting, values);
        const bool as_they_are = head_.width == head_.targets;
        forecasts.resize(as_they_are ? 0 : members * count * head_.width);
        parallel_for(as_they_are ? 0 : members, [&](size_t member, int /*worker*/) {
          for (size_t row = 0, at = member * count; row < count; ++row, ++at) {
            head_.forecast(&values[at * outputs], offset_of(first_row + row), static_cast<float>(model_.temperature),
                           &forecasts[at * head_.width]);
          }
        });
        take({done, members, first_row, count, head_.width, as_they_are ? values : forecasts});
        done += members;
        left = left.subspan(members);
      }
    }
  }
}

}  // namespace manyfit
