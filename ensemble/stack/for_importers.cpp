// <manyfit/detail/stack.hpp>
#include <algorithm>

#include "ensemble/model/model_file.hpp"
#include "ensemble/stack/state.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/io/safetensors.hpp"
#include "lib/nn/losses.hpp"

namespace manyfit::detail {
namespace {

Compiled compiled(const Network& network) { return Compiled(std::make_shared<const CompiledGraph>(network)); }

/// One input's numbers, of those that lie side by side.
HeldView own_columns(const ArrayView& x, size_t width, const Network::Place& place) {
  if (x.gpu) {
    const GpuArray from = columns_of(as_gpu_array(x), width, place.offset, place.size);
    const GpuCopy copy{empty_on_gpu(*x.gpu, kFloat32, from.shape), from};
    copy_on_gpu({&copy, 1});
    return as_view(copy.to);
  }
  const auto own = std::make_shared<std::vector<float>>(size_of(x) / width * place.size);
  for (size_t row = 0; row < size_of(x) / width; ++row)
    numbers_of(x).read(row * width, place.offset, place.size, &(*own)[row * place.size]);
  return {{*own, {}}, own};
}

template <class T>
void expect_size(std::span<T> array, size_t size, std::string_view what) {
  if (array.size() != size) refuse("{} must have {} values, not {}.", what, size, array.size());
}

/// Where each begins. An empty one is left out, if it may be.
template <class T>
std::vector<T*> by_variable(const Members& members, const std::vector<std::span<T>>& arrays, bool may_lack) {
  std::vector<T*> starts;
  for (const Network::Place& place : members.layout.places()) {
    if (place.holder != Network::Holder::member || arrays.empty()) continue;
    const std::span<T> array = arrays.at(starts.size());
    if (!may_lack || !array.empty()) expect_size(array, members.size() * place.size, place.variable->name);
    starts.push_back(array.empty() ? nullptr : array.data());
  }
  return starts;
}

Goal goal_of(const HostPass& pass) {
  if (pass.reach == Reach::none) return Goal::forward;
  const bool has_inputs = pass.call.graph.get()->network.inputs() > 0;
  return pass.reach == Reach::inputs && has_inputs ? Goal::backward_to_inputs : Goal::backward;
}

}  // namespace

Inputs inputs_of_call(const OpenCall& call, size_t members) {
  const Network& network = call.graph.get()->network;
  const bool is_shared = call.x.shape.size() == 2;
  const size_t rows = call.x.shape.size() < 2 ? 0 : call.x.shape.end()[-2];
  const auto width = static_cast<size_t>(network.inputs());
  expect_input(call.x, is_shared ? ArrayShape{rows, width} : ArrayShape{members, rows, width}, "The input");
  for (const size_t index : inputs_in_x(network)) {
    if (!call.graph.get()->limits_values(index)) continue;
    const Network::Place& place = network.places()[index];
    HeldView own = place.size == width ? HeldView{call.x} : own_columns(call.x, width, place);
    own.shape = call.x.shape;
    own.shape.back() = place.size;
    call.graph.get()->check_values(index, own);
  }
  return {numbers_of(call.x), rows, is_shared};
}

Compiled::Compiled(const graph::Graph& graph) : Compiled(compiled(Network(graph))) {}

std::vector<InputInfo> Compiled::inputs() const {
  const auto is_input = [](const Network::Place& place) { return place.holder != Network::Holder::member; };
  return collect_if<InputInfo>(graph_->network.places(), is_input, [](const Network::Place& place) {
    return InputInfo{place.variable->name, place.variable->shape, place.variable->type,
                     place.holder == Network::Holder::x};
  });
}

graph::Shape Compiled::output_shape() const { return graph_->network.computation().output->shape(); }

Compiled Compiled::with_loss(const std::string& name) const {
  Objective objective{parse_choice<Loss>("The loss", name)};
  if (objective.link() == Link::quantiles)
    objective = {.loss = objective.loss, .quantiles = 3, .levels = {0.1F, 0.5F, 0.9F}};
  const int outputs = graph_->network.outputs();
  if (outputs % objective.parts() != 0)
    refuse("The loss {} takes {} outputs for each target, and the network has {}.", name, objective.parts(), outputs);
  if (objective.link() == Link::softmax && outputs == 1)
    refuse("The loss {} takes an output for each class, and the network has one. Use binary-cross-entropy.", name);

  graph::Computation own = graph::compacted(graph_->network.computation());
  const graph::Type type = objective.link() == Link::softmax ? graph::Type::integer : graph::Type::real;
  const graph::Tensor y = declare(own, {graph::Role::input, "y", {graph::kRows, objective.targets(outputs)}, type});
  own.loss = row_losses(reshape(*own.output, {graph::kRows, outputs}), cast(y, graph::Type::real), objective);
  return compiled(Network(own));
}

Compiled Compiled::without_dropout() const { return compiled(graph_->network.for_prediction()); }

Compiled Compiled::backward_pass(size_t rows) const { return Compiled(graph_->backward_pass(rows)); }

Stack StackAccess::make(const graph::Graph& variables, const StackOptions& options) {
  const Network layout(variables);
  std::vector<Member> members = members_for(options);
  return Stack(
      std::make_unique<StackState>(layout, std::move(members), groups_for(layout, options), where_to_run(options)));
}

bool StackAccess::is_stack_file(const std::filesystem::path& path) {
  return std::filesystem::is_regular_file(path) && looks_like_safetensors(path) &&
         SafetensorsReader(path).metadata().contains(kStackKey);
}

std::vector<VariableInfo> StackAccess::variables() const {
  const auto is_own = [](const Network::Place& place) { return place.holder == Network::Holder::member; };
  return collect_if<VariableInfo>(state_.members.layout.places(), is_own, [](const Network::Place& place) {
    const graph::Variable& own = *place.variable;
    return VariableInfo{own.name, own.shape, own.role == graph::Role::parameter, place.offset};
  });
}

std::string& StackAccess::notes() const { return state_.notes; }

std::pair<std::string, std::string> StackAccess::fitted_on() const { return state_.fitted_on; }

std::optional<Compiled> StackAccess::network() const {
  return state_.network ? std::optional(Compiled(state_.network)) : std::nullopt;
}

void StackAccess::set_network(const Compiled& network) const {
  if (std::exchange(state_.network, network.get()) != network.get()) state_.training_network.reset();
}

void StackAccess::set_training_network(const Compiled& network) const { state_.training_network = network.get(); }

void StackAccess::set_losses(const Losses& training, const Losses& validation) const {
  for (const auto& [from, to] : {std::pair(&training, &state_.training), std::pair(&validation, &state_.validation)}) {
    to->clear();
    for (const auto& [rows, loss] : *from) to->emplace(rows, loss.get());
  }
}

std::pair<Losses, Losses> StackAccess::losses() const {
  std::pair<Losses, Losses> both;
  for (const auto& [rows, loss] : state_.training) both.first.emplace(rows, loss);
  for (const auto& [rows, loss] : state_.validation) both.second.emplace(rows, loss);
  return both;
}

Array StackAccess::predict(const OpenCall& call, std::optional<size_t> member) const {
  if (member && *member >= state_.members.size()) refuse("There is no member {}.", *member);
  const size_t members = member ? 1 : state_.members.size();
  const Inputs inputs = inputs_of_call(call, members);
  Array outputs = zeros(matrices(members, inputs.rows, call.graph.get()->network.outputs()));
  state_.forward(call.graph.get(), inputs, Mode::predicting, outputs.values, member);
  return outputs;
}

void StackAccess::forward(HostPass& pass, std::span<float> outputs) const {
  const GraphPointer& graph = pass.call.graph.get();
  const Inputs inputs = inputs_of_call(pass.call, state_.members.size());
  expect_size(outputs, state_.members.size() * inputs.rows * graph->network.outputs(), "The output");
  const std::vector<const float*> weights = by_variable(state_.members, pass.weights, false);
  pass.tape = state_.forward_taped(graph, {inputs, goal_of(pass), weights}, outputs, pass.call.step);
}

void StackAccess::backward(const HostPass& pass, const ArrayView& output_gradient, const HostGradients& to) const {
  const GraphPointer& graph = pass.call.graph.get();
  const Inputs inputs = inputs_of_call(pass.call, state_.members.size());
  expect_shape(output_gradient, matrices(state_.members.size(), inputs.rows, graph->network.outputs()),
               "The output's gradient");
  expect_size(to.by_x, pass.reach == Reach::inputs ? size_of(pass.call.x) : 0, "The input's gradient");
  if (pass.reach == Reach::none || (pass.weights.empty() ? !to.by_weights.empty() : to.adds))
    fail("This pass has no such gradient.");
  const std::vector<const float*> weights = by_variable(state_.members, pass.weights, false);
  const std::vector<float*> by_weights = by_variable(state_.members, to.by_weights, true);
  for (const std::span<float> each : to.by_weights) std::fill_n(each.data(), inputs.rows == 0 ? each.size() : 0, 0.0F);
  state_.backward_taped(graph, {inputs, goal_of(pass), weights}, output_gradient.values, {to.by_x, to.adds, by_weights},
                        pass.call.step, pass.tape.get());
  state_.has_gradient |= to.adds;
}

Array StackAccess::latest(const std::string& name) const { return state_.members.read(Part::weights, name); }

void StackAccess::start_with(const std::string& name, const ArrayView& values) const {
  set_latest(name, values);
  if (state_.members.judged() == Part::average) state_.members.write(Part::average, name, values, name);
}

void StackAccess::set_latest(const std::string& name, const ArrayView& values) const {
  const auto write = [&] { state_.members.write(Part::weights, name, values, name); };
  state_.members.place_of(name).variable->role == graph::Role::state ? state_.tapes.outlast(write) : write();
}

SharedVectors StackAccess::share_weights() const {
  if (state_.members.judged() == Part::average) {
    refuse(
        "A stack with ⟦average⟧ cannot share its weights, since another optimizer's steps would not reach the "
        "average. Leave that option out, and use torch.optim.swa_utils.");
  }
  const std::shared_ptr<HostVectors<float>> vectors = state_.members.share();
  return {vectors, vectors->of(Part::weights, 0), vectors->stride()};
}

void StackAccess::export_onnx(const std::filesystem::path& path, const std::vector<OutputPart>& outputs) const {
  write_onnx(state_, path, outputs);
}

}  // namespace manyfit::detail
