// The instructions that call a layer's or a loss's hand-written kernel.
#pragma once

#include "lib/engine/cpu/fused/dense/dense.hpp"
#include "lib/engine/cpu/fused/frame.hpp"
#include "lib/engine/cpu/fused/layers/by_lanes.hpp"
#include "lib/engine/cpu/fused/layers/take_loss.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

struct LayerRunner {
  const Assignment& work;
  const Frame& frame;
  const program::Instruction& instruction;
  Scratch scratch;

  [[gnu::noinline]] void forward() const {
    const LayerKernel& layer = work.layers[instruction.layer];
    const Outputs y = outputs_of(layer, instruction.results > 1 ? 1 : 0);
    if (!drops(layer)) return forward(layer, y, nullptr);
    const Member& member = frame.member;
    const DropoutMask mask(member.dropout_at(member.step), member.random, member.step, layer.stream, layer.outputs);
    forward(layer, y, &mask);
  }

  [[gnu::noinline]] void backward(const GradientSink& sink) const {
    const LayerKernel& layer = work.layers[instruction.layer];
    frame.clear_spare_lanes_of(instruction, 1);
    frame.clear_spare_lanes_of(instruction, 2);
    const Panels values = instruction.passes_back ? in_place() : frame.buffer(instruction, 1);
    const Outputs x = instruction.feeder < 0 ? Outputs{Outputs::Kind::linear, values, values}
                                             : outputs_of(work.layers[instruction.feeder], instruction.operands - 1);
    const Panels dy = frame.buffer(instruction, 2);
    if (layer.kind == LayerKind::dense)
      return Dense(work, layer, frame.rows, scratch).backward(x, dy, instruction.passes_back, sink);
    ByLanes{layer, work.weights, frame.rows, scratch.transposed}.backward(x, dy, instruction.passes_back, sink);
  }

  MANYFIT_INLINE double loss(float scale) const {
    const auto width = static_cast<int>(frame.operand(instruction, 0).lines);
    return take_loss(work.objective, in_place(), width, frame.buffer(instruction, 2), frame.rows, scale);
  }

 private:
  MANYFIT_INLINE bool drops(const LayerKernel& layer) const { return layer.drops && frame.member.dropout > 0; }

  [[gnu::noinline]] void forward(const LayerKernel& layer, const Outputs& y, const DropoutMask* mask) const {
    const Panels x = frame.buffer(instruction, instruction.results);
    const Activator activator{layer.activation, mask, frame.places};
    if (layer.kind == LayerKind::dense) return Dense(work, layer, frame.rows, scratch).forward(x, y, activator);
    ByLanes{layer, work.weights, frame.rows, scratch.transposed}.forward(x, y, activator);
  }

  /// The instruction's result, as the values of `layer`, whose slopes are the operand `slopes` if they are stored.
  MANYFIT_INLINE Outputs outputs_of(const LayerKernel& layer, int slopes) const {
    using program::Slopes;
    const Outputs::Kind kind = drops(layer) || instruction.slopes == Slopes::stored ? Outputs::Kind::general
                               : instruction.slopes == Slopes::in_values            ? Outputs::Kind::rectified
                                                                                    : Outputs::Kind::linear;
    return {kind, frame.buffer(instruction, 0), frame.buffer(instruction, slopes)};
  }

  /// The result, holding the first operand.
  MANYFIT_INLINE Panels in_place() const {
    const Panels result = frame.buffer(instruction, 0);
    const Panels x = frame.buffer(instruction, 1);
    if (result.data != x.data)
      __builtin_memcpy(result.data, x.data, x.stride * ceil_div(frame.rows, kPanel) * sizeof(float));
    return result;
  }
};

}  // namespace manyfit::cpu::MANYFIT_ISA
