#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>

#include <fmt/ranges.h>

#include <manyfit/stack.hpp>

#include "ensemble/options/operations.hpp"
#include "ensemble/training/loop/engine_member.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/core/names.hpp"
#include "lib/core/parallel.hpp"
#include "lib/engine/backend.hpp"
#include "lib/engine/weighing.hpp"

namespace manyfit {
namespace {

using Shape = std::vector<size_t>;

size_t element_count(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

Array zeros(Shape shape) { return {std::vector<float>(element_count(shape)), std::move(shape)}; }

void expect_shape(const ArrayView& array, const Shape& shape, std::string_view what) {
  if (array.shape != shape) refuse("{} must have the shape {}, not {}.", what, shape, array.shape);
  if (array.values.size() != element_count(shape)) {
    refuse("{} has the shape {}, which takes {} values, but {} were given.", what, shape, element_count(shape),
           array.values.size());
  }
}

void expect_one_each(const Options& options, size_t members) {
  for (const auto& [name, count] : list_lengths(options)) {
    if (count != 1 && count != members) {
      refuse("{} has {} values for {} members. Give one value, or one for each member.", setting(name), count, members);
    }
  }
}

Backend backend_of_stack(const BackendRequest& request, const Network& network, size_t members) {
  return choose_backend(request, {network, 64, members});
}

std::unique_ptr<Engine> copy_to(const Backend& backend, Engine& from) {
  StackSpec spec{from.network()};
  for (const size_t slot : from.all_slots()) spec.members.push_back(from.member(slot));
  auto engine = backend.make(std::move(spec));
  std::vector<float> values(from.size() * from.network().parameters());
  for (const Part part : {Part::weights, Part::first_moment, Part::second_moment, Part::gradient}) {
    from.read(part, 0, values);
    engine->write(part, 0, values);
  }
  return engine;
}

}  // namespace

struct Stack::State {
  std::unique_ptr<Engine> engine;
  std::vector<size_t> slots;
  int threads = 0;
  Array input{};  ///< of the last forward, until the weights change
  bool has_gradient = false;

  // Nobody knows how long a stack will be used. Under `auto` it starts on the CPU, and moves once its calls so far
  // would have repaid a GPU.
  std::optional<BackendRequest> undecided{};
  Work work{};

  const Network& network() const { return engine->network(); }

  /// Runs one pass of the engine, on the device that is right by now.
  void run(Inputs inputs, bool backward, const std::function<void()>& pass) {
    if (inputs.rows == 0) return;
    with_threads(threads, [&] {
      if (undecided) weigh(inputs, backward);
      pass();
    });
  }

  void weigh(Inputs inputs, bool backward) {
    const auto members = static_cast<double>(slots.size());
    const auto rows = static_cast<double>(inputs.rows);
    const double input_copies = (inputs.shared ? 1 : members) + (backward ? members : 0);
    const double floats = rows * (input_copies * network().inputs() + members * network().outputs());
    work.add_calls(network(), {1, members, rows, floats, backward});
    if (!case_for_cpu(work, {static_cast<size_t>(thread_count())}).empty()) return;
    const Backend backend = backend_of_stack(*undecided, network(), slots.size());
    undecided.reset();
    try {
      if (backend.is_gpu()) engine = copy_to(backend, *engine);
    } catch (const std::bad_alloc&) {  // it goes on where it is
    }
  }

  Inputs inputs_of(const ArrayView& x) const {
    const auto inputs = static_cast<size_t>(network().inputs());
    if (x.shape.size() != 2 && x.shape.size() != 3) {
      refuse("The input must have the shape [B, {0}] or [{1}, B, {0}], not {2}.", inputs, slots.size(), x.shape);
    }
    const bool shared = x.shape.size() == 2;
    const size_t rows = x.shape[shared ? 0 : 1];
    expect_shape(x, shared ? Shape{rows, inputs} : Shape{slots.size(), rows, inputs}, "The input");
    return {x.values.data(), rows, shared};
  }

  Shape output_shape(Inputs inputs) const {
    return {slots.size(), inputs.rows, static_cast<size_t>(network().outputs())};
  }

  Array forward(const ArrayView& x, Mode mode) {
    const Inputs inputs = inputs_of(x);
    Array outputs = zeros(output_shape(inputs));
    run(inputs, false, [&] { engine->forward(slots, inputs, mode, outputs.values); });
    return outputs;
  }

  /// The same stretch of every member's weights.
  struct Tensor {
    size_t offset;
    Shape shape;
  };

  Tensor tensor(size_t index, bool bias) const {
    const std::vector<Layer>& layers = network().layers();
    if (index >= layers.size()) refuse("There is no layer {}: they count from 0 to {}.", index, layers.size() - 1);
    const Layer& layer = layers[index];
    Tensor tensor{bias ? layer.bias : layer.weight, {slots.size(), static_cast<size_t>(layer.outputs)}};
    if (!bias) tensor.shape.push_back(layer.inputs);
    return tensor;
  }

  Array read(const Tensor& tensor) const {
    Array array = zeros(tensor.shape);
    const size_t length = array.values.size() / slots.size();
    std::vector<float> weights(network().parameters());
    for (const size_t slot : slots) {
      engine->read(Part::weights, slot, weights);
      std::copy_n(&weights[tensor.offset], length, &array.values[slot * length]);
    }
    return array;
  }

  void write(const Tensor& tensor, const ArrayView& array) {
    expect_shape(array, tensor.shape, "The layer's values");
    const size_t length = array.values.size() / slots.size();
    std::vector<float> weights(network().parameters());
    for (const size_t slot : slots) {
      engine->read(Part::weights, slot, weights);
      std::copy_n(&array.values[slot * length], length, &weights[tensor.offset]);
      engine->write(Part::weights, slot, weights);
    }
    input = {};
  }
};

Stack::Stack(const StackOptions& options) : state_(std::make_unique<State>()) {
  const Options given = checked(options_of(options));
  expect_one_each(given, options.members);
  const Resolved settings = resolve(given);
  StackSpec spec{Network::perceptron(options.inputs, options.hidden, options.outputs, settings.activation,
                                     parse_choice<Activation>("⟦output_activation⟧", options.output_activation))};
  const double bytes = 4.0 * sizeof(float) * static_cast<double>(spec.network.parameters()) * options.members;
  if (const auto free = static_cast<double>(available_memory()); bytes > free) {
    refuse("{} members of {} parameters need {} with their gradients and moments, and {} is free. Use fewer at once.",
           options.members, spec.network.parameters(), format_bytes(bytes), format_bytes(free));
  }
  for (int id = 0; id < options.members; ++id) spec.members.push_back(engine_member(resolve(given, id), id, {}));

  BackendRequest request{settings.devices, settings.engine, settings.precision};
  if (request.devices == "auto") state_->undecided = request;
  request.case_for_cpu = "it has done nothing yet";
  const Backend backend = backend_of_stack(request, spec.network, spec.members.size());
  state_->engine = backend.make(std::move(spec));
  state_->slots = state_->engine->all_slots();
  state_->threads = options.threads;
  with_threads(options.threads, [&] { state_->engine->initialize(); });
}

Stack::Stack(Stack&& other) noexcept = default;
Stack& Stack::operator=(Stack&& other) noexcept = default;
Stack::~Stack() = default;

Array Stack::forward(const ArrayView& x) {
  Array outputs = state_->forward(x, Mode::training);
  state_->input.values.assign(x.values.begin(), x.values.end());
  state_->input.shape = x.shape;
  return outputs;
}

Array Stack::predict(const ArrayView& x) { return state_->forward(x, Mode::predicting); }

Array Stack::backward(const ArrayView& output_gradient) {
  State& state = *state_;
  if (state.input.shape.empty()) refuse("backward() needs a forward() since the weights last changed.");
  const Inputs inputs = state.inputs_of(state.input);
  expect_shape(output_gradient, state.output_shape(inputs), "The output's gradient");

  Array each = zeros({members(), inputs.rows, state.input.shape.back()});
  state.run(inputs, true, [&] { state.engine->backward(state.slots, inputs, output_gradient.values, each.values); });
  state.has_gradient = true;
  if (!inputs.shared) return each;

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
size_t Stack::layers() const { return state_->network().layers().size(); }
Array Stack::weight(size_t layer) const { return state_->read(state_->tensor(layer, false)); }
Array Stack::bias(size_t layer) const { return state_->read(state_->tensor(layer, true)); }
void Stack::set_weight(size_t layer, const ArrayView& values) { state_->write(state_->tensor(layer, false), values); }
void Stack::set_bias(size_t layer, const ArrayView& values) { state_->write(state_->tensor(layer, true), values); }

}  // namespace manyfit
