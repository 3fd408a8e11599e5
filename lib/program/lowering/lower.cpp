#include "lib/program/lowering/lower.hpp"

#include <algorithm>

#include "lib/graph/axes.hpp"
#include "lib/graph/gradient.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/axes/passes.hpp"
#include "lib/program/lowering/effects.hpp"
#include "lib/program/lowering/emit/emit.hpp"
#include "lib/program/lowering/memory_plan.hpp"
#include "lib/program/lowering/products.hpp"
#include "lib/program/lowering/shared_weights.hpp"
#include "lib/program/lowering/simplify.hpp"
#include "lib/program/recognise.hpp"
#include "lib/program/vector_layout.hpp"

namespace manyfit::graph {
namespace {

using Holder = Network::Holder;
using program::Port;

Tensor opaque(Nodes& nodes, const Composite& what, const Tensors& operands, Integers integers, const Shape& shape) {
  return apply(nodes, {.op = Op::composite, .integers = std::move(integers), .composite = &what, .shape = shape},
               operands);
}

/// The graph of all that a goal does, derivatives included, with a node for each of its effects.
class GoalGraph {
 public:
  GoalGraph(const Network& network, Goal goal, const Target& target, Program& program)
      : network_(network), program_(program), nodes_(std::make_shared<Nodes>(true)) {
    const bool uses_loss = goal >= Goal::validate;
    Computation source = target.in_lanes ? network.recognised().computation : network.computation();
    (uses_loss ? source.output : source.loss).reset();
    if (!uses_loss) source.records.clear();
    if (goal != Goal::train)
      std::erase_if(source.updates, [&](const auto& update) { return !runs_in(goal, update.value); });
    const Mode mode{is_training(goal), is_training(goal) && target.drops};
    nodes_->keeps = [](const Node& /*call*/) { return false; };
    own_ = trimmed(in_mode(source, mode, nodes_));
    if (target.in_lanes) own_ = split_into_taps(own_);
    nodes_ = own_.nodes;

    const VectorLayout flat(network, target.aligned && !target.in_lanes);
    trained_ = flat.trained();
    for (size_t index = 0; index < own_.variables.size(); ++index)
      offsets_.push_back(target.in_lanes ? network.recognised().homes[index].offset : flat.offset(index));
    if (target.in_lanes) {
      program.layers = network.recognised().layers;
      for (LayerKernel& layer : program.layers) layer.drops &= mode.drops;
      program.first_gradient = network.recognised().first_other;
    }
    uses_loss ? add_loss(goal == Goal::train) : add_open_step(goal, target);
    for (size_t index = 0; const auto& [state, value] : own_.updates)
      add(effects::kUpdate, value, offsets_[id_of(source.updates[index++].state)]);
  }

  /// Simplified, and with loads and weights for its variables. An engine has one number type, so casts go too.
  Tensors effects() const {
    std::map<const Variable*, size_t> indices;
    for (const Network::Place& place : network_.places()) indices.emplace(place.variable, indices.size());
    const auto to = std::make_shared<Nodes>();
    return rewrite(simplified(effects_), [&](const Tensor& old, Operands operands) {
      const Node& node = node_of(old);
      if (node.op == Op::variable) return read(*to, indices.at(node.variable.get()));
      if (node.op != Op::cast) return remake(*to, old, operands);
      if (node.type != Type::integer || !is_real(operand_of(old).type())) return operands[0];
      return to->add(
          {.op = Op::function, .operands = {id_of(operands[0])}, .function = Function::truncate, .shape = node.shape});
    });
  }

 private:
  /// The open step changes the state on its way back, as far as x alone tells how.
  bool runs_in(Goal goal, const Tensor& update) const {
    const auto is_in_y = [&](size_t id) {
      return id < network_.places().size() && network_.places()[id].holder == Holder::y;
    };
    return (goal == Goal::backward || goal == Goal::backward_to_inputs) &&
           std::ranges::none_of(needed_by({&update, 1}), is_in_y);
  }

  Tensor read(Nodes& to, size_t index) const {
    const auto& [variable, holder, column, size] = network_.places()[index];
    if (holder == Holder::member)
      return opaque(to, effects::kWeights, {}, {static_cast<int64_t>(offsets_[index])}, variable->shape);
    const Port port = holder == Holder::x ? Port::x : Port::y;
    return opaque(to, effects::kLoad, {}, {static_cast<int64_t>(port), static_cast<int64_t>(column)}, variable->shape);
  }

  void add(const Composite& effect, const Tensor& x, auto attribute) {
    effects_.push_back(opaque(*nodes_, effect, {x}, {static_cast<int64_t>(attribute)}, x.shape()));
  }

  /// As a sum over rows.
  void report(const Tensor& value, size_t column) {
    add(effects::kReport, value.shape().empty() ? value * fact(*nodes_, Fact::rows) : value, column);
  }

  void add_loss(bool learns) {
    for (size_t column = 1; const Computation::Record& record : own_.records) report(record.value, column++);
    const Tensor& loss = *own_.loss;
    if (node_of(loss).is(kernels::kLoss)) {
      effects_.push_back(loss);
      if (learns) differentiate(operand_of(loss), loss, false);
      return;
    }
    const bool is_by_row = !loss.shape().empty();
    report(loss, 0);
    if (learns)
      differentiate(loss, is_by_row ? broadcast_to(fact(*nodes_, Fact::loss_scale), {kRows}) : placed(*nodes_, 1.0),
                    false);
  }

  /// In lanes the way back gives the output too, before it asks for its gradient, so that it can be run in halves.
  void add_open_step(Goal goal, const Target& target) {
    const Tensor& output = *own_.output;
    if (goal <= Goal::forward || target.in_lanes) add(effects::kStore, output, Port::output);
    if (goal <= Goal::forward) return;
    const Tensor dy =
        opaque(*nodes_, effects::kLoad, {}, {static_cast<int64_t>(Port::output_gradient), 0}, output.shape());
    differentiate(output, dy, goal == Goal::backward_to_inputs);
  }

  void differentiate(const Tensor& y, const Tensor& dy, bool to_inputs) {
    const std::vector<Network::Place>& places = network_.places();
    const auto is_wanted = [&](size_t index) {
      if (places[index].holder == Holder::x) return to_inputs && own_.variables[index].type() == Type::real;
      return places[index].variable->role == Role::parameter && offsets_[index] >= program_.first_gradient;
    };
    Tensors xs;
    for (size_t index = 0; index < places.size(); ++index) {
      if (is_wanted(index)) xs.push_back(own_.variables[index]);
    }
    for (int id = 0; id < std::ssize(*nodes_); ++id) {
      if ((*nodes_)[id].is(kernels::kLayer)) xs.push_back(nodes_->tensor(id));
    }
    const auto found =
        gradients(y, dy, xs, [&](const Tensor& layer, const Tensor& by_value) { return pass_back(layer, by_value); });
    for (const auto& [index, back] : layers_back_) effects_.push_back(back);
    program_.skips_layers = layers_back_.size() < program_.layers.size();
    program_.gradients = trained_ - program_.first_gradient;

    Tensors columns;
    for (size_t index = 0, next = 0; index < places.size(); ++index) {
      const Shape& shape = places[index].variable->shape;
      const bool is_of_x = to_inputs && places[index].holder == Holder::x;
      if (!is_wanted(index) && !is_of_x) continue;
      const std::optional<Tensor> given = is_wanted(index) ? found[next++] : std::nullopt;
      const Tensor gradient = given ? *given : zeros(*nodes_, shape);
      is_of_x ? columns.push_back(reshape(gradient, {kRows, count_of(shape)}))
              : add(effects::kGive, gradient, offsets_[index] - program_.first_gradient);
    }
    if (to_inputs) add(effects::kStore, concatenate(columns, 1), Port::input_gradient);
  }

  /// A layer kernel's own backward pass. The one that is handed the gradient by its value can apply its slopes for it.
  Tensor pass_back(const Tensor& layer, Tensor dy) {
    const int64_t index = node_of(layer).integers[0];
    const Node& later = node_of(dy);
    const auto back = [&](const Tensor& x, const Tensor& by_result, int64_t of, bool applies_slopes) {
      return layers_back_[of] = opaque(*nodes_, effects::kLayerBack, {x, by_result}, {of, applies_slopes}, x.shape());
    };
    if (!program_.layers[index].is_linear()) {
      const bool follows = later.is(effects::kLayerBack) && later.operands[0] == id_of(layer);
      dy = follows ? back(layer, operand_of(dy, 1), later.integers[0], true)
                   : dy * opaque(*nodes_, effects::kSlopes, {layer}, {}, layer.shape());
    }
    return back(operand_of(layer), dy, index, false);
  }

  const Network& network_;
  Program& program_;
  std::shared_ptr<Nodes> nodes_;
  Computation own_;
  std::vector<size_t> offsets_;  ///< by variable, in the member's vector
  size_t trained_ = 0;
  std::map<int64_t, Tensor> layers_back_;
  Tensors effects_;
};

Layout layout_for(const Network& network, const Target& target, Operands effects) {
  if (!target.in_lanes) return Layout::plain;
  return network.recognised().has_wide_rows && !effects.empty() && stages_of(effects) ? Layout::single_rows
                                                                                      : Layout::lanes;
}

/// In lanes, few enough rows for their buffers to stay in a core's cache, unless the weights leave it anyway. A chain
/// has so few buffers that it need not ask.
int64_t chunk_for(const Network& network, const Target& target, Operands effects, int64_t row_size) {
  constexpr int64_t kCachedNumbers = 1 << 18;
  const auto parameters = static_cast<int64_t>(network.parameters());
  // Each chunk reads all the weights. Only a convolution has positions to fill the tiles of a narrow one.
  const auto is_windows = [&](int id) { return nodes_of(effects)[id].op == Op::windows; };
  const int64_t fewest_rows =
      2 * parameters < kCachedNumbers && std::ranges::any_of(needed_by(effects), is_windows) ? 32 : 64;
  const int64_t room = std::max(kCachedNumbers, 4 * parameters);
  int64_t chunk = target.chunk;
  while (target.in_lanes && network.chain() == nullptr && chunk > fewest_rows && chunk * row_size > room) chunk /= 2;
  return chunk;
}

}  // namespace
}  // namespace manyfit::graph

namespace manyfit {

bool predicts_row_by_row(const Network& network) {
  if (network.chain() != nullptr) return true;
  const Program lowered = lower(network, Goal::predict, {});
  const auto needs_batch = [](const program::Instruction& each) {
    return each.kernel == program::Kernel::random ||
           (each.kernel == program::Kernel::arange && each.has_one_row_loop());
  };
  const auto is_fact = [](const program::Operand& each) {
    return each.space == program::Space::workspace && each.buffer < 0;
  };
  return !lowered.mixes_rows() && std::ranges::none_of(lowered.instructions, needs_batch) &&
         std::ranges::none_of(lowered.operands, is_fact);
}

bool trains_on_single_rows(const Network& network) {
  return network.recognised().has_wide_rows && network.program(Goal::train, {.in_lanes = true})->chunk == 1;
}

Goal costliest_goal(const Network& network) { return network.has_loss() ? Goal::train : Goal::backward_to_inputs; }

Program lower(const Network& network, Goal goal, const Target& target) {
  constexpr int64_t kWidestPanel = 32;
  const auto capacity_for = [&](int64_t rows) {
    const int64_t unit = target.in_lanes ? kWidestPanel : 1;
    return (std::max<int64_t>(rows, 1) + unit - 1) / unit * unit;
  };

  Program program;
  graph::Tensors effects = graph::GoalGraph(network, goal, target, program).effects();
  const graph::Layout layout = graph::layout_for(network, target, effects);
  const bool in_lanes = layout == graph::Layout::lanes;
  if (const auto drawn = in_lanes ? graph::with_drawn_rows(effects) : std::nullopt) {
    effects = drawn->results;
    program.drawn_rows = drawn->rows;
  }
  const int64_t rows = program.drawn_rows > 0 ? program.drawn_rows : target.rows;
  if (in_lanes) effects = graph::with_short_reductions_unrolled(effects);
  effects = graph::squeezed(effects);
  if (in_lanes) effects = graph::with_gradient_parts_joined(effects);
  effects = graph::with_addends(effects, in_lanes);
  const auto stages = effects.empty() ? std::vector<graph::Stage>() : graph::stages_of(effects);
  graph::InstructionList list(program, layout, capacity_for(rows));
  if (!effects.empty())
    graph::emit(effects, stages ? *stages : std::vector(nodes_of(effects).size(), graph::Stage::chunk), program, list);

  const graph::MemoryPlan plan(program, list.finish());
  if (stages)
    program.chunk =
        layout == graph::Layout::single_rows ? 1 : graph::chunk_for(network, target, effects, plan.row_size());
  program.capacity = capacity_for(std::min(rows, program.chunk));
  plan.apply(program, target.aligned ? kAlignment : 1);
  return program;
}

}  // namespace manyfit
