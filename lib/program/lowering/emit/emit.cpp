#include "lib/program/lowering/emit/emit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lib/core/vectors.hpp"
#include "lib/program/lowering/effects.hpp"
#include "lib/program/lowering/emit/fusion.hpp"
#include "lib/program/lowering/emit/layer_calls.hpp"
#include "lib/program/lowering/emit/product_calls.hpp"
#include "lib/program/recognise.hpp"

namespace manyfit::graph {
namespace {

using program::Instruction;
using program::Kernel;
using program::Port;

/// For each node, how many gathers pick rows from it.
std::vector<int> row_gathers_of(const Emitted& graph) {
  const Nodes& nodes = graph.nodes;
  std::vector<int> gathers(nodes.size());
  for (const int id : graph.needed) {
    const Node& node = nodes[id];
    if (node.op == Op::gather && nodes[node.operands[0]].shape[node.integers[0]] == kRows) ++gathers[node.operands[0]];
  }
  return gathers;
}

class Emitter : Emitted {
 public:
  Emitter(Operands effects, const std::vector<Stage>& of_nodes, Program& program, InstructionList& so_far)
      : Emitted(effects, of_nodes, so_far),
        row_gathers_(row_gathers_of(*this)),
        program_(program),
        fusion_(
            *this, [this](const std::vector<int>& ids) { prepare(ids); },
            [this](const Fused& fused) { add_map(fused); }),
        layers_(*this, program.layers),
        products_(*this) {}

  void run() {
    // These take no instruction, and a map that looks ahead can then count on them.
    for (const int id : needed) {
      const Node& node = nodes[id];
      if (node.op == Op::constant || node.op == Op::fact) views[id] = add_primitive(id, node);
      if (node.is(effects::kWeights)) views[id] = add_opaque(id, node);
    }
    for (const int id : needed) {
      const Node& node = nodes[id];
      if (views[id].buffer >= 0 || is_waiting_view(id) || fusion_.has_emitted(id)) continue;
      if (fusion_.takes(id) && fusion_.add(id)) continue;
      prepare(node.operands);
      views[id] = places[id].sum >= 0        ? add_spread(id, node)
                  : node.op == Op::composite ? add_opaque(id, node)
                                             : add_primitive(id, node);
    }
    // The state changes last of all, since anything may have read it.
    for (const auto& [id, value] : updates_) {
      const Node& node = nodes[id];
      list.copy(Stage::after, node.shape, value,
                {InstructionList::kWeightsBuffer, node.integers[0], dense_strides(node.shape)});
    }
  }

 private:
  /// A view waits for its first reader, so that the functions under all of that reader's operands can share a map.
  bool is_waiting_view(int id) const { return is_view(nodes[id]) && places[id].sum < 0 && views[id].buffer < 0; }

  void prepare(const std::vector<int>& operands) {
    std::vector<int> bases = operands;
    std::vector<int> waiting;
    for (int& id : bases) {
      for (; is_waiting_view(id); id = nodes[id].operands[0]) waiting.push_back(id);
    }
    fusion_.settle(bases);
    for (auto id = waiting.rbegin(); id != waiting.rend(); ++id) {
      if (is_waiting_view(*id)) views[*id] = add_primitive(*id, nodes[*id]);
    }
  }

  /// Of a reduction in a map, which keeps the rows apart.
  Shape by_row(int id) const {
    Shape own = nodes[id].shape;
    const Shape& terms = loops_of(nodes, id);
    own[std::ranges::find(terms, kRows) - terms.begin()] = kRows;
    return own;
  }

  View start_reduction(int id) {
    const View so_far = by_row(id) == nodes[id].shape ? allocate(id, nodes[id].shape) : list.allocate(by_row(id));
    list.copy(Stage::chunk, by_row(id), list.constant({nodes[id].op == Op::sum ? 0 : -INFINITY}, {}), so_far);
    return so_far;
  }

  void finish_reduction(int id) {
    if (by_row(id) == nodes[id].shape) return;
    const View of_rows = std::exchange(views[id], allocate(id, by_row(id)));
    list.add(stages[id], {.kernel = Kernel::reduce, .function = combining(nodes[id])}, by_row(id),
             {views[id], of_rows});
  }

  void add_map(const Fused& fused) {
    const Shape& loops = loops_of(nodes, fused.results[0]);
    std::vector<View> slots;
    slots.reserve(fused.results.size() + fused.inputs.size());
    for (const int id : fused.results)
      slots.push_back(views[id] = is_reduction(nodes[id]) ? start_reduction(id) : allocate(id, loops));
    for (const int id : fused.inputs) slots.push_back(aligned(views[id], nodes[id].shape.size(), loops.size()));
    const Instruction map{.kernel = Kernel::map,
                          .results = static_cast<int>(fused.results.size()),
                          .steps = static_cast<int>(fused.steps.size()),
                          .first_step = static_cast<int>(program_.steps.size())};
    program_.steps.insert(program_.steps.end(), fused.steps.begin(), fused.steps.end());
    list.add(fused.stage, map, loops, std::move(slots));
    for (const int id : fused.results) {
      if (is_reduction(nodes[id])) finish_reduction(id);
    }
  }

  View add_primitive(int id, const Node& node) {
    if (is_view(node)) {
      if (const std::optional<View> through = view_through(node, view(node, 0), shape(node, 0))) return *through;
      const View dense = list.copied(stages[id], shape(node, 0), view(node, 0), list.runs_in_lanes(node.shape));
      return *view_through(node, dense, shape(node, 0));
    }
    switch (node.op) {
      case Op::constant: return list.constant(node.constant->numbers, node.shape);
      case Op::fact: return {InstructionList::kFactsBuffer, node.integers[0]};
      case Op::arange: return add_places(id, {.kernel = Kernel::arange});
      case Op::random:
        return add_places(id, {.kernel = Kernel::random, .stream = static_cast<uint32_t>(node.integers[0])});
      case Op::concatenate: return add_concatenation(id, node);
      case Op::overlap_add: return add_overlap(id, node);
      case Op::gather: return add_gather(id, node);
      case Op::scatter: return add_scatter(id, node);
      case Op::dot: return products_.add(id);
      default: return add_reduction(id, node);
    }
  }

  /// An element's place is its position in a dense buffer, so these have one of their own.
  View add_places(int id, const Instruction& instruction) {
    const View result = list.allocate(nodes[id].shape);
    list.add(stages[id], instruction, nodes[id].shape, {result});
    return result;
  }

  /// Rows are picked from a flat table, so an input that serves as nothing else stays out of the lanes.
  View add_load(int id, const Node& node) {
    const View result = list.allocate(node.shape, list.runs_in_lanes(node.shape) && row_gathers_[id] < uses[id]);
    const Instruction load{
        .kernel = Kernel::load, .port = static_cast<Port>(node.integers[0]), .column = node.integers[1]};
    list.add(stages[id], load, node.shape, {result});
    return result;
  }

  View add_concatenation(int id, const Node& node) {
    const View result = allocate(id, node.shape);
    const int64_t axis = node.integers[0];
    for (int64_t i = 0, start = 0; i < std::ssize(node.operands); start += shape(node, i++)[axis]) {
      View part = result;
      part.start += start * result.strides[axis];
      if (shape(node, i)[axis] == 1) part.strides[axis] = 0;
      if (view(node, i) != part) list.copy(stages[id], shape(node, i), view(node, i), part);
    }
    return result;
  }

  /// A tap at a time, or a window at a time: neither reaches an element twice.
  View add_overlap(int id, const Node& node) {
    const View result = allocate(id, node.shape);
    list.clear(stages[id], node.shape, result);
    View sum = windows_of(result, node.integers, shape(node, 0));
    View term = view(node, 0);
    Shape loops = shape(node, 0);
    const int64_t axis = node.integers[0] + (loops[node.integers[0]] < loops[node.integers[0] + 1] ? 0 : 1);
    for (int64_t left = std::exchange(loops[axis], 1); left > 0; --left) {
      list.add_to(stages[id], loops, term, sum);
      sum.start += sum.strides[axis];
      term.start += term.strides[axis];
    }
    return result;
  }

  /// For a product that adds straight into an overlap_add, and for the nodes from there to that.
  View add_spread(int id, const Node& node) {
    if (node.operands.size() == 1) return allocate(id, node.shape);
    const Shape& whole = nodes[places[id].sum].shape;
    list.clear(stages[id], whole, allocate(places[id].sum, whole));
    return products_.add(id);
  }

  View add_reduction(int id, const Node& node) {
    const View result = allocate(id, shape(node, 0));
    list.add(stages[id], {.kernel = Kernel::reduce, .function = combining(node)}, shape(node, 0),
             {result, view(node, 0)});
    return result;
  }

  /// The table's own axis is no loop: the indices move along it.
  static Instruction indexing(Kernel kernel, View& table, const Shape& shape, int64_t axis) {
    return {.kernel = kernel, .entries = shape[axis], .entry_stride = std::exchange(table.strides[axis], 0)};
  }

  View add_gather(int id, const Node& node) {
    const int64_t axis = node.integers[0];
    View table = view(node, 0);
    if (list.is_in_lanes(table) && (shape(node, 0)[axis] == kRows || !list.runs_in_lanes(node.shape)))
      table = list.copied(Stage::chunk, shape(node, 0), table, false, false);
    const Instruction gather = indexing(Kernel::gather, table, shape(node, 0), axis);
    const View result = allocate(id, node.shape);
    list.add(stages[id], gather, node.shape, {result, table, view(node, 1)});
    return result;
  }

  View add_scatter(int id, const Node& node) {
    const int64_t axis = node.integers[0];
    const View result = allocate(id, node.shape[axis] == kRows ? Shape() : shape(node, 0));
    list.clear(stages[id] == Stage::total ? Stage::before : stages[id], node.shape, result);
    View table = result;
    const Instruction scatter = indexing(Kernel::scatter, table, node.shape, axis);
    list.add(stages[id], scatter, shape(node, 0), {table, view(node, 0), view(node, 1)});
    return result;
  }

  View add_opaque(int id, const Node& node) {
    if (node.is(effects::kWeights))
      return {InstructionList::kWeightsBuffer, node.integers[0], dense_strides(node.shape)};
    if (node.is(effects::kLoad)) return add_load(id, node);
    if (node.is(kernels::kLayer)) return layers_.add_layer(id);
    if (node.is(effects::kSlopes)) return layers_.slopes_of(node.operands[0]);
    if (node.is(effects::kLayerBack)) return layers_.add_layer_back(id);
    if (node.is(kernels::kLoss)) return layers_.add_loss(id);

    if (node.is(effects::kStore)) {
      const Instruction store{.kernel = Kernel::store, .results = 0, .port = static_cast<Port>(node.integers[0])};
      list.add(Stage::chunk, store, node.shape, {whole(node, 0)});
    } else if (node.is(effects::kReport)) {
      list.add(stages[id], {.kernel = Kernel::report, .results = 0, .column = node.integers[0]}, node.shape,
               {view(node, 0)});
    } else if (node.is(effects::kGive)) {
      const View place{InstructionList::kGradientBuffer, node.integers[0], dense_strides(node.shape)};
      if (view(node, 0) != place) list.copy(stages[id], node.shape, view(node, 0), place);
    } else {
      const bool is_state = view(node, 0).buffer == InstructionList::kWeightsBuffer;
      updates_.emplace_back(id, is_state ? list.copied(stages[id], node.shape, view(node, 0), false) : view(node, 0));
    }
    return {};
  }

  std::vector<int> row_gathers_;
  Program& program_;
  Fusion fusion_;
  LayerCalls layers_;
  ProductCalls products_;
  std::vector<std::pair<int, View>> updates_;
};

}  // namespace

void emit(Operands effects, const std::vector<Stage>& stages, Program& program, InstructionList& list) {
  Emitter(effects, stages, program, list).run();
}

}  // namespace manyfit::graph
