// Making a stack, its open step, and its members' values.
#include <algorithm>

#include <fmt/ranges.h>

#include "ensemble/options/operations.hpp"
#include "ensemble/stack/state.hpp"
#include "ensemble/training/loop/engine_member.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/core/names.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit {
namespace {

void expect_one_each(const Options& options, size_t members) {
  for (const auto& [name, count] : list_lengths(options)) {
    if (count != 1 && count != members) {
      refuse("{} has {} values for {} members. Give one value, or one for each member.", setting(name), count, members);
    }
  }
}

Network perceptron_of(const StackOptions& options) {
  const Activation activation = resolve(checked(options_of(options))).activation;
  return Network::perceptron(options.inputs, options.hidden, options.outputs, activation,
                             parse_choice<Activation>("⟦output_activation⟧", options.output_activation));
}

Network network_of(const graph::Graph& graph, const StackOptions& options) {
  const StackOptions usual;
  if (options.inputs != usual.inputs || !options.hidden.empty() || options.outputs != usual.outputs ||
      options.activation != usual.activation || options.output_activation != usual.output_activation) {
    refuse(
        "The graph says what the network is. Leave out ⟦inputs⟧, ⟦hidden⟧, ⟦outputs⟧, ⟦activation⟧ and "
        "⟦output_activation⟧.");
  }
  Network network(graph);
  const graph::Computation& all = network.computation();
  if (!all.output && !all.loss) refuse("The graph has no result. Give it one with output() or loss().");
  if (network.trained() == 0) refuse("The graph has nothing to train. Give it a parameter().");
  const auto is_dropout = [&](size_t id) { return (*all.nodes)[static_cast<int>(id)].is(graph::composites::kDropout); };
  if (std::ranges::any_of(options.dropout.values(), std::identity()) &&
      std::ranges::none_of(indices(all.nodes->size()), is_dropout))
    refuse("⟦dropout⟧ would change nothing. It applies where the graph has dropout(x), without a rate.");
  return network;
}

std::string name_in_layer(const Stack& stack, size_t layer, const char* tensor) {
  if (stack.layers() == 0) refuse("This stack was made from a graph. Name its parameters in get() and set().");
  if (layer >= stack.layers()) refuse("There is no layer {}: they count from 0 to {}.", layer, stack.layers() - 1);
  return fmt::format("layers.{}.{}", layer, tensor);
}

}  // namespace

Stack::State::State(Network network, const StackOptions& options) : threads(options.threads) {
  const Options given = checked(options_of(options));
  expect_one_each(given, options.members);
  const double bytes = 4.0 * sizeof(float) * static_cast<double>(network.parameters()) * options.members;
  if (const auto free = static_cast<double>(available_memory()); bytes > free) {
    refuse("{} members of {} parameters need {} with their gradients and moments, and {} is free. Use fewer at once.",
           options.members, network.parameters(), format_bytes(bytes), format_bytes(free));
  }
  if (const auto& output = network.computation().output) output_inputs = inputs_for(network, {*output});
  StackSpec spec{std::move(network)};
  for (int id = 0; id < options.members; ++id) spec.members.push_back(engine_member(resolve(given, id), id, {}));

  const Resolved settings = resolve(given);
  request = {settings.devices, settings.engine, settings.precision, "it has done nothing yet"};
  is_undecided = request.devices == "auto";
  backend = choose_backend(request, {spec.network, 64, spec.members.size()});
  request.case_for_cpu = "";
  engine = backend.make(std::move(spec));
  slots = engine->all_slots();
  with_threads(threads, [&] { engine->initialize(); });
}

std::vector<Member> Stack::State::members() const {
  return collect<Member>(slots, [&](size_t slot) { return engine->member(slot); });
}

void Stack::State::copy_vectors(Engine& from, Engine& to) const {
  constexpr size_t kFloatsAtOnce = 1 << 20;
  const size_t length = network().parameters();
  const size_t at_once = std::max<size_t>(1, kFloatsAtOnce / length);
  std::vector<float> values;
  for (const Part part : {Part::weights, Part::first_moment, Part::second_moment, Part::gradient}) {
    const bool is_zero = part == Part::gradient ? !has_gradient : part != Part::weights && from.member(0).step == 0;
    for (size_t first = 0; !is_zero && first < slots.size(); first += at_once) {
      values.resize(std::min(at_once, slots.size() - first) * length);
      from.read(part, first, values);
      to.write(part, first, values);
    }
  }
}

std::unique_ptr<Engine> Stack::State::copy_to(const Backend& to, std::vector<Member> own, Dataset data) const {
  auto copy = to.make({network(), data, std::move(own)});
  copy_vectors(*engine, *copy);
  return copy;
}

InputArrays Stack::State::inputs_of(const std::vector<ArrayView>& arrays, std::string_view user) const {
  if (output_inputs.empty()) refuse("{} needs the graph to have an output() that depends on an input.", user);
  if (arrays.size() < output_inputs.size())
    refuse("{} takes one input, and the graph's output needs several. Give them to predict_from() or fit().", user);
  return {network(), slots.size(), output_inputs, arrays};
}

ArrayShape Stack::State::output_shape(size_t rows) const {
  return shape_after({slots.size(), rows}, network().computation().output->shape());
}

Array Stack::State::forward(const std::vector<ArrayView>& arrays, Mode mode, std::string_view user) {
  const InputArrays inputs = inputs_of(arrays, user);
  Array outputs = zeros(output_shape(inputs.rows));
  run(inputs, false, [&](Inputs own) { engine->forward(slots, own, mode, outputs.values); });
  return outputs;
}

void Stack::State::run(const InputArrays& arrays, bool backward, const std::function<void(Inputs)>& pass) {
  if (arrays.rows == 0) return;
  const Inputs inputs{arrays.x.values, arrays.rows, arrays.x.member_stride == 0};
  with_threads(threads, [&] {
    if (is_undecided) {
      const auto count = static_cast<double>(slots.size());
      const auto rows = static_cast<double>(inputs.rows);
      const double input_copies = (inputs.shared ? 1 : count) + (backward ? count : 0);
      work.add_calls(network(), {1, count, rows,
                                 rows * (input_copies * network().inputs() + count * network().outputs()), backward});
    }
    if (is_undecided && case_for_cpu(work, {static_cast<size_t>(thread_count())}).empty()) {
      is_undecided = false;
      try {
        if (const Backend chosen = choose_backend(request, {network(), 64, slots.size()}); chosen.is_gpu()) {
          engine = copy_to(chosen, members());
          backend = chosen;
        }
      } catch (const std::bad_alloc&) {  // it goes on where it is
      }
    }
    pass(inputs);
  });
}

const Network::Place& Stack::State::place_of(const std::string& name) const {
  std::vector<std::string_view> names;
  for (const Network::Place& place : network().places()) {
    if (place.holder != Network::Holder::member) continue;
    if (place.variable->name == name) return place;
    names.emplace_back(place.variable->name);
  }
  refuse("The network has no parameter or state {}.{}", excerpt(name), suggest(name, names));
}

Stack::Stack(const StackOptions& options) : state_(std::make_unique<State>(perceptron_of(options), options)) {}
Stack::Stack(const graph::Graph& graph, const StackOptions& options)
    : state_(std::make_unique<State>(network_of(graph, options), options)) {}

Stack::Stack(Stack&& other) noexcept = default;
Stack& Stack::operator=(Stack&& other) noexcept = default;
Stack::~Stack() = default;

Array Stack::forward(const ArrayView& x) {
  Array outputs = state_->forward({x}, Mode::training, "forward()");
  state_->input.values.assign(x.values.begin(), x.values.end());
  state_->input.shape = x.shape;
  return outputs;
}

Array Stack::predict(const ArrayView& x) { return state_->forward({x}, Mode::predicting, "predict()"); }

Array Stack::predict_from(const NamedArrays& inputs) {
  constexpr std::string_view kUser = "predict_from()";
  return state_->forward(arrays_for(state_->network(), state_->output_inputs, inputs, kUser), Mode::predicting, kUser);
}

Array Stack::backward(const ArrayView& output_gradient) {
  State& state = *state_;
  if (state.input.shape.empty()) refuse("backward() needs a forward() since the weights last changed.");
  const InputArrays inputs = state.inputs_of({state.input}, "backward()");
  expect_shape(output_gradient, state.output_shape(inputs.rows), "The output's gradient");

  Array each =
      zeros(shape_after({members(), inputs.rows}, state.network().places()[state.output_inputs[0]].variable->shape));
  state.run(inputs, true,
            [&](Inputs own) { state.engine->backward(state.slots, own, output_gradient.values, each.values); });
  state.has_gradient = true;
  if (each.shape == state.input.shape) return each;

  Array sum = zeros(state.input.shape);
  for (auto next = each.values.begin(); next != each.values.end();) {
    for (float& value : sum.values) value += *next++;
  }
  return sum;
}

void Stack::step() {
  if (!state_->has_gradient) refuse("step() needs a backward() since the last step.");
  with_threads(state_->threads, [&] { state_->engine->apply(state_->slots); });
  state_->has_gradient = false;
  state_->input.shape.clear();
}

void Stack::set_lr(const PerMember<double>& lr) {
  if (!lr) refuse("set_lr() needs one rate, or one for each member.");
  expect_one_each(checked({.lr = lr}), members());
  for (const size_t slot : state_->slots) state_->engine->member(slot).optimizer.lr = lr[slot];
}

size_t Stack::members() const { return state_->slots.size(); }

Array Stack::get(const std::string& name) const {
  const auto& [variable, holder, offset, size] = state_->place_of(name);
  Array array = zeros(shape_after({members()}, variable->shape));
  std::vector<float> weights(state_->network().parameters());
  for (const size_t slot : state_->slots) {
    state_->engine->read(Part::weights, slot, weights);
    std::copy_n(&weights[offset], size, &array.values[slot * size]);
  }
  return array;
}

void Stack::set(const std::string& name, const ArrayView& values) {
  const auto& [variable, holder, offset, size] = state_->place_of(name);
  expect_shape(values, shape_after({members()}, variable->shape),
               layers() > 0 ? "The layer's values" : fmt::format("'{}'", name));
  std::vector<float> weights(state_->network().parameters());
  for (const size_t slot : state_->slots) {
    state_->engine->read(Part::weights, slot, weights);
    std::copy_n(&values.values[slot * size], size, &weights[offset]);
    state_->engine->write(Part::weights, slot, weights);
  }
  state_->input = {};
}

size_t Stack::layers() const {
  size_t count = 0;
  for (const Network::Place& place : state_->network().places())
    count += place.variable->name == fmt::format("layers.{}.weight", count) ? 1 : 0;
  return count;
}

Array Stack::weight(size_t layer) const { return get(name_in_layer(*this, layer, "weight")); }
Array Stack::bias(size_t layer) const { return get(name_in_layer(*this, layer, "bias")); }
void Stack::set_weight(size_t layer, const ArrayView& values) { set(name_in_layer(*this, layer, "weight"), values); }
void Stack::set_bias(size_t layer, const ArrayView& values) { set(name_in_layer(*this, layer, "bias"), values); }

}  // namespace manyfit
