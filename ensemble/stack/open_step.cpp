// A stack in a loop of the user's own.
#include <algorithm>
#include <cstdio>
#include <utility>

#include "ensemble/stack/state.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

constexpr size_t kMostGraphsKept = 16;

/// Where the engine reads them.
InputArrays inputs_of(StackState& state, const std::vector<ArrayView>& arrays, std::string_view user) {
  const std::vector<size_t> places = state.network ? inputs_in_x(state.network->network) : std::vector<size_t>();
  if (places.empty()) refuse("{} needs the graph to have an output() that depends on an input.", user);
  if (arrays.size() < places.size())
    refuse("{} takes one input, and the graph's output needs several. Give them to predict_from() or fit().", user);
  if (std::ranges::any_of(arrays, [](const ArrayView& array) { return !array.lengths.empty(); }))
    refuse("{} takes as many rows for each member. Only fit() and evaluate() take `lengths`.", user);
  InputArrays inputs(state.network->network, state.members.size(), places, arrays);
  for (size_t i = 0; i < places.size(); ++i) state.network->check_values(places[i], arrays[i]);
  state.follow(inputs.memory, state.network->network);
  if (inputs.memory && inputs.memory != memory_of(state.backend))
    inputs.x.numbers = moved_to(std::nullopt, inputs.x.numbers);
  return inputs;
}

Inputs batch_of(const InputArrays& arrays) { return {numbers_of(arrays.x.numbers), arrays.rows, arrays.x.is_shared}; }

ArrayShape output_shape(const StackState& state, size_t rows) {
  return shape_after({state.members.size(), rows}, state.network->network.computation().output->shape());
}

Array outputs_of(StackState& state, const std::vector<ArrayView>& arrays, Mode mode, std::string_view user) {
  const InputArrays inputs = inputs_of(state, arrays, user);
  Array outputs = zeros(output_shape(state, inputs.rows));
  if (mode == Mode::training) {
    state.forward_taped(state.network, {batch_of(inputs)}, outputs.values);
  } else {
    state.forward(state.network, batch_of(inputs), mode, outputs.values);
  }
  return outputs;
}

const Array& last_input(const StackState& state, std::string_view user) {
  if (state.input.shape.empty()) refuse("{} needs a forward() since the weights last changed.", user);
  return state.input;
}

/// In the shape of `x`.
Array pass_back(StackState& state, const ArrayView& output_gradient, const ArrayView& x, bool adds) {
  const InputArrays inputs = inputs_of(state, {x}, adds ? "backward()" : "input_gradient()");
  expect_shape(output_gradient, output_shape(state, inputs.rows), "The output's gradient");
  Array by_input = zeros(x.shape);
  state.backward_taped(state.network, {batch_of(inputs)}, moved_to(std::nullopt, output_gradient).values,
                       {.by_inputs = by_input.values, .adds = adds});
  return by_input;
}

/// While it lives, an engine's members are at this step, if there is one.
class AtStep {
 public:
  AtStep(Engine& engine, std::optional<int64_t> step) : engine_(engine) {
    for (size_t slot = 0; step && slot < engine.size(); ++slot)
      own_.push_back(std::exchange(engine.member(slot).step, *step));
  }
  AtStep(AtStep&&) = delete;
  ~AtStep() {
    for (size_t slot = 0; slot < own_.size(); ++slot) engine_.member(slot).step = own_[slot];
  }

 private:
  Engine& engine_;
  std::vector<int64_t> own_;
};

}  // namespace

Engines& StackState::engines_for(const GraphPointer& graph) {
  const auto known = std::ranges::find(open_, graph, [](const auto& entry) { return entry.first; });
  if (known != open_.end()) return *std::rotate(known, known + 1, open_.end())->second;
  if (!have_one_layout(graph->network, members.layout)) refuse("That graph has other variables than the stack.");
  if (open_.size() == kMostGraphsKept) {
    members.vectors();
    open_.erase(open_.begin());
  }
  // These calls have no callbacks to tell. After a `fit`, which has, the user has heard.
  if (const std::string warning = std::exchange(backend.warning, ""); !warning.empty() && fitted_on.first.empty())
    std::fputs(fmt::format("manyfit: {}\n", warning).c_str(), stderr);
  std::vector<Part> parts = members.learning_parts();
  parts.push_back(Part::gradient);
  const std::vector<Engines::Placed> devices{{backend, 0, members.size(), memory_of(backend)}};
  auto engines =
      std::make_unique<Engines>(members, members.all, members.groups, graph->network, devices, std::move(parts));
  return *open_.emplace_back(graph, std::move(engines)).second;
}

Engine& StackState::spare_engine_for(const GraphPointer& graph, std::optional<int64_t> step) {
  if (!spare_.contains(graph)) {
    if (!have_one_layout(graph->network, members.layout)) refuse("That graph has other variables than the stack.");
    if (spare_.size() == kMostGraphsKept) spare_.clear();
    spare_.emplace(graph, backend.make({graph->network, {}, members.all}));
  }
  Engine& engine = *spare_.at(graph);
  for (size_t slot = 0; slot < engine.size(); ++slot) engine.member(slot).step = step.value_or(members.all[slot].step);
  return engine;
}

void StackState::weigh(const Network& network_of_call, Inputs inputs, bool is_backward) {
  if (!is_undecided) return;
  const auto count = static_cast<double>(members.size());
  const auto rows = static_cast<double>(inputs.rows);
  const double input_copies = (inputs.shared ? 1 : count) + (is_backward ? count : 0);
  const double floats = rows * (input_copies * network_of_call.inputs() + count * network_of_call.outputs());
  work.add_calls(network_of_call, {1, count, rows, floats, is_backward});
  if (case_for_cpu().empty()) move_to_gpu(network_of_call);
}

void StackState::follow(Memory memory, const Network& network_of_call) {
  note_data_in(memory);
  if (memory && is_undecided) move_to_gpu(network_of_call);
}

void StackState::move_to_gpu(const Network& network_of_call) {
  is_undecided = false;
  Backend chosen =
      choose_backend({"auto", where.engine, where.precision, "", data_turn_}, members.workload(network_of_call));
  if (!chosen.is_gpu() || chosen.device == backend.device) return;
  spare_.clear();
  tapes.clear();
  members.vectors();
  auto before = std::exchange(open_, {});
  std::swap(backend, chosen);
  try {
    for (const auto& entry : before) engines_for(entry.first).read([](Engine& /*engine*/, size_t /*first*/) {});
  } catch (const std::bad_alloc&) {  // it goes on where it was
    open_ = std::move(before);
    backend = std::move(chosen);
  }
}

void StackState::forward(const GraphPointer& graph, Inputs inputs, Mode mode, std::span<float> outputs,
                         std::optional<size_t> member) {
  if (inputs.rows == 0) return;
  const std::vector<size_t> slots = member ? std::vector{*member} : indices(members.size());
  // Draws follow the step, so a prediction that samples takes one that no training reaches, and no prediction has had.
  constexpr int64_t kFirstSample = int64_t{1} << 56;
  std::optional<int64_t> step;
  if (mode == Mode::predicting && graph->samples) step = kFirstSample + samples_++;
  with_threads(where.threads, [&] {
    weigh(graph->network, inputs, false);
    engines_for(graph).read([&](Engine& engine, size_t /*first*/) {
      const AtStep at(engine, step);
      engine.forward(slots, inputs, mode, outputs);
    });
  });
}

void StackState::backward(const GraphPointer& graph, Inputs inputs, std::span<const float> output_gradient,
                          std::span<float> input_gradient) {
  if (inputs.rows == 0) return;
  with_threads(where.threads, [&] {
    weigh(graph->network, inputs, true);
    engines_for(graph).change([&](Engine& engine, size_t /*first*/) {
      engine.backward(engine.all_slots(), inputs, output_gradient, input_gradient);
    });
  });
}

std::shared_ptr<Tape> StackState::forward_taped(const GraphPointer& graph, const OpenPass& pass,
                                                std::span<float> outputs, std::optional<int64_t> step) {
  if (pass.inputs.rows == 0) return nullptr;
  return on_threads(where.threads, [&]() -> std::shared_ptr<Tape> {
    weigh(graph->network, pass.inputs, false);
    if (!pass.weights.empty()) return spare_engine_for(graph, step).forward_taped(pass, outputs);
    engines_for(graph).read([&](Engine& engine, size_t /*first*/) { tapes.forward(engine, graph, pass, outputs); });
    return nullptr;
  });
}

void StackState::backward_taped(const GraphPointer& graph, const OpenPass& pass, std::span<const float> output_gradient,
                                const Gradients& gradients, std::optional<int64_t> step, const Tape* tape) {
  if (pass.inputs.rows == 0) return;
  with_threads(where.threads, [&] {
    weigh(graph->network, pass.inputs, true);
    if (!pass.weights.empty())
      return spare_engine_for(graph, step).backward_taped(pass, tape, output_gradient, gradients);
    const auto run = [&](Engine& engine, size_t /*first*/) {
      engine.backward_taped(pass, tapes.find(graph, pass.inputs), output_gradient, gradients);
    };
    tapes.outlast([&] { gradients.adds ? engines_for(graph).change(run) : engines_for(graph).read(run); });
  });
}

Array Stack::forward(const ArrayView& x) {
  Array outputs = outputs_of(*state_, {x}, Mode::training, "forward()");
  state_->input.values.resize(size_of(x));
  numbers_of(moved_to(std::nullopt, x)).read(0, 0, size_of(x), state_->input.values.data());
  state_->input.shape = x.shape;
  return outputs;
}

Array Stack::predict(const ArrayView& x) { return outputs_of(*state_, {x}, Mode::predicting, "predict()"); }

Array Stack::predict_from(const NamedArrays& inputs) {
  constexpr std::string_view kUser = "predict_from()";
  if (!state_->network) return outputs_of(*state_, {}, Mode::predicting, kUser);
  const Network& network = state_->network->network;
  return outputs_of(*state_, arrays_for(network, inputs_in_x(network), inputs, kUser), Mode::predicting, kUser);
}

Array Stack::backward(const ArrayView& output_gradient) {
  return backward(output_gradient, last_input(*state_, "backward()"));
}

Array Stack::backward(const ArrayView& output_gradient, const ArrayView& x) {
  Array by_input = pass_back(*state_, output_gradient, x, true);
  state_->has_gradient = true;
  return by_input;
}

Array Stack::input_gradient(const ArrayView& output_gradient) {
  return pass_back(*state_, output_gradient, last_input(*state_, "input_gradient()"), false);
}

Array Stack::gradient(const std::string& name) const { return state_->members.read(Part::gradient, name); }

void Stack::zero_grad() {
  if (!std::exchange(state_->has_gradient, false)) return;
  if (const Memory gpu = memory_of(state_->backend)) {
    const detail::GpuArray zeros =
        detail::empty_on_gpu(*gpu, detail::kFloat32, {static_cast<int64_t>(members() * state_->members.length())});
    detail::clear(zeros);
    state_->latest_engines().change(
        [&](Engine& engine, size_t /*first*/) { engine.write(Part::gradient, 0, floats_of(zeros)); });
    return;
  }
  state_->tapes.outlast([&] {
    const Buffer<float>& gradient = state_->members.vectors_to_change().all(Part::gradient);
    std::fill_n(gradient.data(), gradient.size(), 0);
  });
}

void Stack::step() {
  StackState& state = *state_;
  if (!state.has_gradient) refuse("step() needs a backward() since the last step.");
  with_threads(state.where.threads, [&] {
    state.latest_engines().change([](Engine& engine, size_t /*first*/) { engine.apply(engine.all_slots()); });
  });
  state.has_gradient = false;
  state.input.shape.clear();
  state.progress.reset();
}

Engines& StackState::latest_engines() {
  return open_.empty() ? engines_for(std::make_shared<CompiledGraph>(members.layout)) : *open_.back().second;
}

}  // namespace manyfit
