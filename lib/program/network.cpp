#include "lib/program/network.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "lib/core/fail.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/nn/blueprint.hpp"
#include "lib/nn/composites.hpp"
#include "lib/nn/losses.hpp"
#include "lib/program/lowering/lower.hpp"
#include "lib/program/lowering/simplify.hpp"
#include "lib/program/lowering/view.hpp"
#include "lib/program/recognise.hpp"

namespace manyfit {

using graph::Computation;
using graph::count_of;
using graph::Node;
using graph::Role;

struct Network::Shared {
  Computation computation;
  graph::Recognised recognised;
  std::optional<Chain> chain;
  std::vector<Place> places;

  mutable std::mutex mutex;
  mutable std::map<std::tuple<Goal, bool, bool, int64_t, bool>, std::shared_ptr<const Program>> programs;
};

namespace {

void check_limits(const graph::Nodes& nodes) {
  int64_t computed = 0;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    if (node.type > graph::Type::real) refuse("A network computes only with real numbers, integers and truth values.");
    if (node.constant && node.type == graph::Type::integer &&
        std::ranges::any_of(node.constant->numbers,
                            [](double number) { return std::abs(number) > graph::kMaxInteger; })) {
      refuse(
          "A graph's integers reach {} at most. Write a larger number as a real one, or if its last digits matter, "
          "as in a hash, compute that part beforehand and give it as data.",
          graph::kMaxInteger);
    }
    const bool takes_room = graph::row_axes(node.shape) > 0 || !(node.variable || graph::is_view(node));
    if (!takes_room) continue;
    computed += graph::is_view(node) ? 0 : count_of(node.shape);
    if (count_of(node.shape) > graph::kMaxComputedTensor || computed > graph::kMaxComputedValues) {
      refuse("A graph may compute 2^30 values for a row in one operation, and 2^32 in all. It passes that at {} of {}.",
             node.name(), graph::to_text(node.shape));
    }
  }
}

/// Of a node with rows, for one of them.
double multiply_adds_of(const graph::Nodes& nodes, const Node& node) {
  namespace composites = graph::composites;
  const auto shape = [&](size_t operand) -> const graph::Shape& { return nodes[node.operands[operand]].shape; };
  const auto size = [](const graph::Shape& of) { return static_cast<double>(count_of(of)); };
  if (node.is(composites::kMatmul)) return size(node.shape) * size({shape(0).back()});
  if (node.op == graph::Op::dot) return size(graph::broadcast_shapes(shape(0), shape(1)));
  if (node.is(composites::kConv)) return size(node.shape) * size(shape(1)) / size({shape(1)[0]});
  if (node.is(composites::kConvTranspose)) return size(shape(0)) * size(shape(1)) / size({shape(1)[0]});
  if (node.is(composites::kLstm) || node.is(composites::kGru))
    return size(shape(0)) / size({shape(0).back()}) * (size(shape(1)) + size(shape(2)));
  return graph::is_view(node) || node.variable ? 0 : size(node.shape);
}

/// Of four lines by four.
void copy_square(const float* from, size_t from_pitch, float* to, size_t to_pitch) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  const auto line = [&](size_t i) -> Four { return *reinterpret_cast<const Four*>(from + i * from_pitch); };
  for (const size_t half : {0, 1}) {
    const auto pairs = [&](size_t i) -> Four {
      return half == 0 ? __builtin_shufflevector(line(i), line(i + 1), 0, 4, 1, 5)
                       : __builtin_shufflevector(line(i), line(i + 1), 2, 6, 3, 7);
    };
    const Four upper = pairs(0);
    const Four lower = pairs(2);
    *reinterpret_cast<Four*>(to + 2 * half * to_pitch) = __builtin_shufflevector(upper, lower, 0, 1, 4, 5);
    *reinterpret_cast<Four*>(to + (2 * half + 1) * to_pitch) = __builtin_shufflevector(upper, lower, 2, 3, 6, 7);
  }
}

/// In bands of a cache line: the lines of a whole column may all fall in one set of the cache.
void copy_transposed(const float* from, size_t rows, size_t columns, float* to) {
  constexpr size_t kBand = 16;
  const size_t whole_rows = rows - rows % 4;
  const size_t whole_columns = columns - columns % 4;
  for (size_t band = 0; band < whole_rows; band += kBand) {
    for (size_t left = 0; left < whole_columns; left += 4) {
      for (size_t top = band; top < std::min(band + kBand, whole_rows); top += 4)
        copy_square(from + top * columns + left, columns, to + left * rows + top, rows);
    }
  }
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      to[column * rows + row] = from[row * columns + column];
  }
}

/// A member's numbers into the kernels' order, or back if those are const. `declared(its number, its place)` says where
/// a variable lies outside that order, if anywhere.
template <class T>
void reorder(const Network& network, T* reordered, const auto& declared) {
  constexpr bool kBack = std::is_const_v<T>;
  for (size_t index = 0, number = 0; index < network.places().size(); ++index) {
    const Network::Place& place = network.places()[index];
    auto* const own = place.holder == Network::Holder::member ? declared(number++, place) : nullptr;
    if (own == nullptr) continue;
    const auto [home, transposed] = network.recognised().homes[index];
    const size_t rows = transposed ? place.variable->shape[kBack ? 1 : 0] : 1;
    const auto copy = [&](const float* from, float* to) {
      if (rows == 1 || rows == place.size) return static_cast<void>(std::copy_n(from, place.size, to));
      copy_transposed(from, rows, place.size / rows, to);
    };
    if constexpr (kBack) {
      copy(reordered + home, own);
    } else {
      copy(own, reordered + home);
    }
  }
}

auto in_vector(auto* vector) {
  return [=](size_t /*number*/, const Network::Place& place) { return vector + place.offset; };
}

template <class T>
auto in_arrays(ByVariable<T> arrays, size_t member) {
  return [=](size_t number, const Network::Place& place) {
    return arrays[number] != nullptr ? arrays[number] + member * place.size : nullptr;
  };
}

}  // namespace

Network::Network(const Computation& computation) : Network(computation, {}) {}

Network::Network(const Computation& computation, const std::vector<bool>& in_x) {
  const auto made = std::make_shared<Shared>();
  Shared& shared = *made;
  shared.computation = graph::compacted(computation);
  check_limits(*shared.computation.nodes);
  shared.recognised = graph::recognise(shared.computation);
  shared.chain = chain_of(shared.recognised);
  place_variables(shared, in_x);
  measure(shared);
  shared_ = made;
}

Network::Network(const graph::Graph& graph) : Network(computation_of(graph)) {}

void Network::place_variables(Shared& shared, const std::vector<bool>& in_x) {
  const Computation& all = shared.computation;
  std::vector<int> for_output =
      all.output ? graph::count_uses({&*all.output, 1}) : std::vector<int>(in_x.begin(), in_x.end());
  for_output.resize(all.nodes->size());
  size_t ends[3]{};  // by Holder
  shared.places.resize(all.variables.size());
  for (const Role role : {Role::input, Role::parameter, Role::state}) {
    sizes_.trained = ends[2];
    for (const graph::Tensor& each : all.variables) {
      if (!node_of(each).is(role)) continue;
      const Holder holder = role != Role::input ? Holder::member : for_output[id_of(each)] > 0 ? Holder::x : Holder::y;
      const auto size = static_cast<size_t>(count_of(each.shape()));
      size_t& end = ends[static_cast<size_t>(holder)];
      shared.places[id_of(each)] = {node_of(each).variable.get(), holder, std::exchange(end, end + size), size};
    }
  }
  if (std::max(ends[0], ends[1]) > graph::kMaxComputedTensor) refuse("A graph's inputs may have 2^30 values in a row.");
  sizes_.inputs = static_cast<int>(ends[0]);
  sizes_.y_columns = static_cast<int>(ends[1]);
  sizes_.parameters = ends[2];
}

void Network::measure(const Shared& shared) {
  const auto& [all, layers, objective, has_wide_rows, homes, first_other] = shared.recognised;
  sizes_.objective = objective;
  for (size_t index = 0; index < homes.size(); ++index) {
    const Place& place = shared.places[index];
    sizes_.is_reordered |=
        place.holder == Holder::member && (homes[index].transposed || homes[index].offset != place.offset);
  }
  if (all.output) sizes_.outputs = static_cast<int>(count_of(all.output->shape()));
  for (int id = 0; id < std::ssize(*all.nodes); ++id) {
    const Node& node = (*all.nodes)[id];
    if (node.is(graph::kernels::kLayer) || node.is(graph::composites::kMatmul) || node.op == graph::Op::dot)
      ++sizes_.depth;
    if (graph::row_axes(node.shape) > 0 && !node.variable && !node.is(graph::kernels::kLoss))
      sizes_.units += count_of(node.shape);
    if (!shared.chain && graph::row_axes(node.shape) > 0) sizes_.cost_of_row += multiply_adds_of(*all.nodes, node);
  }
  sizes_.cost_of_row += static_cast<double>(sizes_.parameters);
  sizes_.units += sizes_.inputs;
}

Network Network::perceptron(int inputs, std::span<const int> hidden, int outputs, Activation activation,
                            Activation output_activation) {
  return Network(Blueprint{.inputs = {inputs},
                           .hidden = {hidden.begin(), hidden.end()},
                           .activation = activation,
                           .outputs = outputs,
                           .output_activation = output_activation}
                     .build());
}

Network Network::with_loss(const Objective& objective) const {
  Computation copy = graph::compacted(computation());
  graph::add_loss(copy, objective);
  return Network(copy);
}

Network Network::for_prediction() const {
  Computation bare{computation().nodes, {}, computation().output};
  for (size_t index = 0; const Place& place : places()) {
    if (place.holder != Holder::y) bare.variables.push_back(computation().variables[index]);
    ++index;
  }
  return Network(graph::in_mode(bare, {}, std::make_shared<graph::Nodes>()));
}

const Computation& Network::computation() const { return shared_->computation; }
const graph::Recognised& Network::recognised() const { return shared_->recognised; }
bool Network::has_loss() const { return shared_->computation.loss.has_value(); }
size_t Network::records() const { return shared_->computation.records.size(); }
const Chain* Network::chain() const { return shared_->chain ? &*shared_->chain : nullptr; }
const std::vector<Network::Place>& Network::places() const { return shared_->places; }

std::shared_ptr<const Program> Network::program(Goal goal, const Target& target) const {
  const std::tuple key(goal, target.in_lanes, target.aligned, target.chunk, target.drops && is_training(goal));
  std::unique_lock lock(shared_->mutex);
  if (const auto known = shared_->programs[key]; known && known->has_room_for(target.rows)) return known;
  lock.unlock();
  auto lowered = std::make_shared<const Program>(lower(*this, goal, target));
  lock.lock();
  return shared_->programs[key] = lowered;
}

void Network::initial_weights(Random random, std::span<float> weights) const {
  for (const auto& [variable, holder, offset, size] : places()) {
    if (holder != Holder::member) continue;
    const std::span own = weights.subspan(offset, size);
    if (!variable->initialize) {
      std::ranges::fill(own, 0);
      continue;
    }
    for (size_t i = 0; i < size;) {
      const uint64_t draw = variable->first_draw + i;
      const RandomBlock block = random.draw(Purpose::initial_weights, draw / 4, variable->stream);
      for (size_t word = draw % 4; word < 4 && i < size; ++word) own[i++] = signed_unit(block.word[word]);
    }
    variable->initialize(own);
  }
}

void Network::to_kernel_order(const float* declared, float* reordered) const {
  reorder(*this, reordered, in_vector(declared));
}

void Network::from_kernel_order(const float* reordered, float* declared) const {
  reorder(*this, reordered, in_vector(declared));
}

void Network::to_kernel_order(ByVariable<const float> arrays, size_t member, float* reordered) const {
  reorder(*this, reordered, in_arrays(arrays, member));
}

void Network::from_kernel_order(const float* reordered, ByVariable<float> arrays, size_t member) const {
  reorder(*this, reordered, in_arrays(arrays, member));
}

bool Network::operator==(const Network& other) const {
  return shared_ == other.shared_ ||
         (parameters() == other.parameters() && are_equal(computation(), other.computation()));
}

}  // namespace manyfit
