// <manyfit/detail/gpu_passes.hpp>
#include <algorithm>

#include <manyfit/detail/gpu_passes.hpp>

#include "ensemble/stack/state.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit::detail {
namespace {

/// Floats that an engine fills for a caller on a GPU. They pass through the host only if the engine is elsewhere.
class GpuResult {
 public:
  GpuResult(int gpu, const ArrayShape& shape, Memory engines)
      : array_(empty_on_gpu(gpu, kFloat32, {shape.begin(), shape.end()})),
        on_host_(engines == gpu ? 0 : array_.size()) {}

  std::span<float> floats() { return on_host_.empty() ? floats_of(array_) : std::span(on_host_); }
  void zero() const { clear(array_); }
  GpuArray take() {
    if (!on_host_.empty()) upload(on_host_.data(), array_);
    return array_;
  }

 private:
  GpuArray array_;
  std::vector<float> on_host_;
};

/// One call, checked, with the stack where it will run, and its input where the engine reads it.
class GpuCall {
 public:
  GpuCall(StackState& state, const OpenCall& call, size_t members)
      : inputs(inputs_of_call(call, members)), call_(call), members_(members) {
    state.follow(call.x.gpu, network());
    memory_ = call.x.gpu == memory_of(state.backend) ? call.x.gpu : std::nullopt;
    x_ = reached(call.x);
    inputs.x = numbers_of(x_);
  }

  const Network& network() const { return call_.graph.get()->network; }
  HeldView reached(const ArrayView& array) const { return moved_to(memory_, array); }
  HeldView output_gradient(const ArrayView& given) const {
    expect_shape(given, matrices(members_, inputs.rows, network().outputs()), "The output's gradient");
    return reached(given);
  }

  GpuResult outputs() const { return result(matrices(members_, inputs.rows, network().outputs())); }
  GpuResult by_inputs(bool wanted) const {
    return result(matrices(members_, inputs.rows, wanted ? network().inputs() : 0));
  }
  GpuResult vectors() const { return result({members_, network().parameters()}); }

  Inputs inputs;

 private:
  GpuResult result(const ArrayShape& shape) const { return {call_.x.gpu.value(), shape, memory_}; }

  const OpenCall& call_;
  size_t members_;
  Memory memory_;
  HeldView x_;
};

/// An engine with these weights, at the call's step.
Engine& engine_with(StackState& state, const ArrayView& weights, const OpenCall& call, const GpuCall& placed) {
  expect_shape(weights, {state.members.size(), state.members.length()}, "The weights");
  Engine& engine = state.spare_engine_for(call.graph.get(), call.step);
  engine.write(Part::weights, 0, placed.reached(weights).values);
  return engine;
}

GpuArray pass_forward(StackState& state, const OpenCall& call, Mode mode, std::optional<size_t> member) {
  if (member && *member >= state.members.size()) refuse("There is no member {}.", *member);
  const GpuCall placed(state, call, member ? 1 : state.members.size());
  GpuResult outputs = placed.outputs();
  state.forward(call.graph.get(), placed.inputs, mode, outputs.floats(), member);
  return outputs.take();
}

}  // namespace

GpuArray GpuPasses::predict(const OpenCall& call, std::optional<size_t> member) const {
  return pass_forward(state_, call, Mode::predicting, member);
}

GpuArray GpuPasses::forward(const OpenCall& call) const { return pass_forward(state_, call, Mode::training, {}); }

GpuArray GpuPasses::backward(const OpenCall& call, const ArrayView& output_gradient, bool adds) const {
  const GpuCall placed(state_, call, state_.members.size());
  const HeldView dy = placed.output_gradient(output_gradient);
  GpuResult by_inputs = placed.by_inputs(true);
  const auto pass = [&] { state_.backward(call.graph.get(), placed.inputs, dy.values, by_inputs.floats()); };
  if (adds) {
    pass();
    state_.has_gradient = true;
    return by_inputs.take();
  }
  GpuResult before = placed.vectors();
  state_.engines_for(call.graph.get()).read([&](Engine& engine, size_t /*first*/) {
    engine.read(Part::gradient, 0, before.floats());
  });
  pass();
  state_.engines_for(call.graph.get()).change([&](Engine& engine, size_t /*first*/) {
    engine.write(Part::gradient, 0, before.floats());
  });
  return by_inputs.take();
}

GpuArray GpuPasses::forward_with(const ArrayView& weights, const OpenCall& call) const {
  const GpuCall placed(state_, call, state_.members.size());
  GpuResult outputs = placed.outputs();
  with_threads(state_.where.threads, [&] {
    Engine& engine = engine_with(state_, weights, call, placed);
    if (placed.inputs.rows > 0) engine.forward(engine.all_slots(), placed.inputs, Mode::training, outputs.floats());
  });
  return outputs.take();
}

std::pair<GpuArray, GpuArray> GpuPasses::backward_with(const ArrayView& weights, const OpenCall& call,
                                                       const ArrayView& output_gradient, bool to_inputs) const {
  const GpuCall placed(state_, call, state_.members.size());
  const HeldView dy = placed.output_gradient(output_gradient);
  GpuResult by_inputs = placed.by_inputs(to_inputs);
  GpuResult by_weights = placed.vectors();
  by_weights.zero();
  with_threads(state_.where.threads, [&] {
    Engine& engine = engine_with(state_, weights, call, placed);
    engine.write(Part::gradient, 0, by_weights.floats());
    if (placed.inputs.rows > 0) engine.backward(engine.all_slots(), placed.inputs, dy.values, by_inputs.floats());
    engine.read(Part::gradient, 0, by_weights.floats());
  });
  return {by_inputs.take(), by_weights.take()};
}

}  // namespace manyfit::detail
