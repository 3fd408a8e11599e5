#include "lib/program/lowering/emit.hpp"

#include <algorithm>
#include <utility>

#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/effects.hpp"
#include "lib/program/lowering/fusion.hpp"
#include "lib/program/lowering/placement.hpp"
#include "lib/program/lowering/products.hpp"
#include "lib/program/recognise.hpp"

namespace manyfit::graph {
namespace {

using program::Instruction;
using program::Kernel;
using program::Port;
using program::Slopes;

/// For each node, how many gathers pick rows from it.
std::vector<int> row_gathers_of(const Nodes& nodes, const std::vector<int>& needed) {
  std::vector<int> gathers(nodes.size());
  for (const int id : needed) {
    const Node& node = nodes[id];
    if (node.op == Op::gather && nodes[node.operands[0]].shape[node.integers[0]] == kRows) ++gathers[node.operands[0]];
  }
  return gathers;
}

class Emitter {
 public:
  Emitter(Operands effects, const std::vector<Stage>& stages, Program& program, InstructionList& list)
      : nodes_(nodes_of(effects)),
        needed_(needed_by(effects)),
        uses_(count_uses(effects)),
        row_gathers_(row_gathers_of(nodes_, needed_)),
        stages_(stages),
        places_(places_of(effects, stages, list)),
        views_(nodes_.size()),
        program_(program),
        list_(list),
        fusion_(nodes_, uses_, [this](const Fused& fused) { add_map(fused); }) {}

  void run() {
    choose_slopes();
    for (const int id : needed_) {
      const Node& node = nodes_[id];
      if (is_waiting_view(id)) continue;
      if (joins_map(id, node)) {
        fusion_.add(id, stages_[node.operands[0]]);
        open_sums_.push_back(id);
        continue;
      }
      if (node.op == Op::function && places_[id].sum < 0) {
        std::vector<int> stored;
        std::ranges::copy_if(node.operands, std::back_inserter(stored),
                             [&](int each) { return nodes_[each].op != Op::function; });
        prepare(stored);
        fusion_.add(id, stages_[id]);
        continue;
      }
      prepare(node.operands);
      views_[id] = places_[id].sum >= 0       ? add_spread(id, node)
                   : node.op == Op::composite ? add_opaque(id, node)
                                              : add_primitive(id, node);
    }
    fusion_.settle_all();
    // The state changes last of all, since anything may have read it.
    for (const auto& [id, value] : updates_) {
      const Node& node = nodes_[id];
      list_.copy(Stage::after, node.shape, value,
                 {InstructionList::kWeightsBuffer, node.integers[0], dense_strides(node.shape)});
    }
  }

 private:
  /// A view waits for its first reader, so that the functions under all of that reader's operands can share a map.
  bool is_waiting_view(int id) const { return is_view(nodes_[id]) && places_[id].sum < 0 && views_[id].buffer < 0; }

  void prepare(const std::vector<int>& operands) {
    std::vector<int> bases = operands;
    std::vector<int> waiting;
    for (int& id : bases) {
      for (; is_waiting_view(id); id = nodes_[id].operands[0]) waiting.push_back(id);
    }
    if (std::ranges::find_first_of(bases, open_sums_) != bases.end()) close_sums();
    fusion_.settle(bases);
    for (auto id = waiting.rbegin(); id != waiting.rend(); ++id) {
      if (is_waiting_view(*id)) views_[*id] = add_primitive(*id, nodes_[*id]);
    }
  }

  /// For each channel, a sum over rows and positions, as batch normalisation has many of. The map that computes its
  /// terms adds up the positions, so that the terms need not be stored.
  bool joins_map(int id, const Node& node) const {
    constexpr int64_t kFewPositions = 4;
    constexpr int64_t kManyPositions = 4096;  // for one float to add up
    if (node.op != Op::sum || !fusion_.waits(node.operands[0]) || nodes_[node.operands[0]].op != Op::function)
      return false;
    if (!list_.runs_in_lanes(shape(node, 0)) || row_axes(node.shape) > 0 || places_[id].sum >= 0) return false;
    const Strides& strides = places_[node.operands[0]].view.strides;
    const auto innermost = std::ranges::find(strides, 1) - strides.begin();
    const int64_t positions = count_of(shape(node, 0)) / count_of(node.shape);
    return innermost < kMaxRank && node.shape[innermost] > 1 && positions >= kFewPositions &&
           positions <= kManyPositions;
  }

  /// Of such a sum, before the rows are added up.
  Shape by_row(int sum) const {
    Shape own = nodes_[sum].shape;
    const Shape& terms = loops_of(nodes_, sum);
    own[std::ranges::find(terms, kRows) - terms.begin()] = kRows;
    return own;
  }

  /// All at once, so that they share maps. None of them needs another, which would have been closed for it.
  void close_sums() {
    fusion_.settle(open_sums_);
    for (const int id : std::exchange(open_sums_, {})) {
      const View of_rows = std::exchange(views_[id], allocate(id, by_row(id)));
      list_.add(stages_[id], {.kernel = Kernel::reduce, .function = Function::add}, by_row(id), {views_[id], of_rows});
    }
  }

  const View& view(const Node& node, size_t operand) const { return views_[node.operands[operand]]; }
  const Shape& shape(const Node& node, size_t operand) const { return nodes_[node.operands[operand]].shape; }
  View whole(const Node& node, size_t operand) {
    return list_.whole(Stage::chunk, shape(node, operand), view(node, operand));
  }

  /// For a node that is computed in these loops.
  View allocate(int id, const Shape& loops) {
    const Shape& shape = nodes_[id].shape;
    const bool in_lanes = list_.runs_in_lanes(loops) && row_axes(shape) == 1;
    if (in_lanes != list_.runs_in_lanes(shape)) return list_.allocate(shape, in_lanes);
    const auto& [view, host, sum] = places_[id];
    if (!places_[id].is_shared()) return {list_.allocate(shape).buffer, 0, view.strides};
    if (host >= 0 && !hosts_.contains(host)) hosts_[host] = list_.allocate(nodes_[host].shape).buffer;
    return {host >= 0 ? hosts_[host] : view.buffer, view.start, view.strides};
  }

  void add_map(const Fused& fused) {
    const Shape& loops = loops_of(nodes_, fused.results[0]);
    std::vector<View> views;
    views.reserve(fused.results.size() + fused.inputs.size());
    for (const int id : fused.results) {
      const bool is_sum = nodes_[id].op == Op::sum;
      views.push_back(views_[id] = is_sum ? list_.allocate(by_row(id)) : allocate(id, loops));
      if (is_sum) list_.clear(fused.stage, by_row(id), views_[id]);
    }
    for (const int id : fused.inputs) views.push_back(aligned(views_[id], nodes_[id].shape.size(), loops.size()));
    const Instruction map{.kernel = Kernel::map,
                          .results = static_cast<int>(fused.results.size()),
                          .steps = static_cast<int>(fused.steps.size()),
                          .first_step = static_cast<int>(program_.steps.size())};
    program_.steps.insert(program_.steps.end(), fused.steps.begin(), fused.steps.end());
    list_.add(fused.stage, map, loops, std::move(views));
  }

  View add_primitive(int id, const Node& node) {
    if (is_view(node)) {
      if (const std::optional<View> through = view_through(node, view(node, 0), shape(node, 0))) return *through;
      const View dense = list_.copied(stages_[id], shape(node, 0), view(node, 0), list_.runs_in_lanes(node.shape));
      return *view_through(node, dense, shape(node, 0));
    }
    switch (node.op) {
      case Op::constant: return list_.constant(node.constant->numbers, node.shape);
      case Op::fact: return {InstructionList::kFactsBuffer, node.integers[0]};
      case Op::arange: return add_places(id, {.kernel = Kernel::arange});
      case Op::random:
        return add_places(id, {.kernel = Kernel::random, .stream = static_cast<uint32_t>(node.integers[0])});
      case Op::concatenate: return add_concatenation(id, node);
      case Op::overlap_add: return add_overlap(id, node);
      case Op::gather: return add_gather(id, node);
      case Op::scatter: return add_scatter(id, node);
      case Op::dot: return add_product(id, node);
      default: return add_reduction(id, node);
    }
  }

  /// An element's place is its position in a dense buffer, so these have one of their own.
  View add_places(int id, const Instruction& instruction) {
    const View result = list_.allocate(nodes_[id].shape);
    list_.add(stages_[id], instruction, nodes_[id].shape, {result});
    return result;
  }

  /// Rows are picked from a flat table, so an input that serves as nothing else stays out of the lanes.
  View add_load(int id, const Node& node) {
    const View result = list_.allocate(node.shape, list_.runs_in_lanes(node.shape) && row_gathers_[id] < uses_[id]);
    const Instruction load{
        .kernel = Kernel::load, .port = static_cast<Port>(node.integers[0]), .column = node.integers[1]};
    list_.add(stages_[id], load, node.shape, {result});
    return result;
  }

  View add_concatenation(int id, const Node& node) {
    const View result = allocate(id, node.shape);
    const int64_t axis = node.integers[0];
    for (int64_t i = 0, start = 0; i < std::ssize(node.operands); start += shape(node, i++)[axis]) {
      View part = result;
      part.start += start * result.strides[axis];
      if (shape(node, i)[axis] == 1) part.strides[axis] = 0;
      if (view(node, i) != part) list_.copy(stages_[id], shape(node, i), view(node, i), part);
    }
    return result;
  }

  /// A tap at a time, or a window at a time: neither reaches an element twice.
  View add_overlap(int id, const Node& node) {
    const View result = allocate(id, node.shape);
    list_.clear(stages_[id], node.shape, result);
    View sum = windows_of(result, node.integers, shape(node, 0));
    View term = view(node, 0);
    Shape loops = shape(node, 0);
    const int64_t axis = node.integers[0] + (loops[node.integers[0]] < loops[node.integers[0] + 1] ? 0 : 1);
    for (int64_t left = std::exchange(loops[axis], 1); left > 0; --left) {
      list_.add_to(stages_[id], loops, term, sum);
      sum.start += sum.strides[axis];
      term.start += term.strides[axis];
    }
    return result;
  }

  /// For a product that adds straight into an overlap_add, and for the nodes from there to that.
  View add_spread(int id, const Node& node) {
    if (node.operands.size() == 1) return allocate(id, node.shape);
    const Shape& whole = nodes_[places_[id].sum].shape;
    list_.clear(stages_[id], whole, allocate(places_[id].sum, whole));
    return add_product(id, node);
  }

  View add_reduction(int id, const Node& node) {
    const View result = allocate(id, shape(node, 0));
    const Function function = node.op == Op::sum ? Function::add : Function::maximum;
    list_.add(stages_[id], {.kernel = Kernel::reduce, .function = function}, shape(node, 0), {result, view(node, 0)});
    return result;
  }

  View add_product(int id, const Node& node) {
    const Shape loops = broadcast_shapes(shape(node, 0), shape(node, 1));
    View a = aligned(view(node, 0), shape(node, 0).size(), loops.size());
    View b = aligned(view(node, 1), shape(node, 1).size(), loops.size());
    if (list_.runs_in_lanes(loops)) {
      const auto rows = std::ranges::find(loops, kRows) - loops.begin();
      if (b.strides[rows] == 0) std::swap(a, b);
      // Only a factor that is the same in all rows, of a product that keeps them, can stay out of the lanes.
      for (View* factor : {&a, &b}) {
        const bool stays = factor == &a && a.strides[rows] == 0 && node.shape[rows] == kRows && !list_.is_in_lanes(a);
        if (!stays && !list_.is_in_lanes(*factor)) *factor = list_.copied(Stage::chunk, loops, *factor, true, false);
      }
    }
    const bool in_place = adds_in_place(node);
    std::vector views{in_place ? view(node, 2) : allocate(id, loops), a, b};
    if (list_.layout() != Layout::plain) transpose_weights(node, loops, views);
    if (node.operands.size() == 3 && !in_place) views.push_back(addend_of(node));
    list_.add(stages_[id], {.kernel = Kernel::product, .adds = in_place || places_[id].sum >= 0}, loops, views);
    return views[0];
  }

  /// A flat product wants its weights to lie as its result does. In lanes, large ones should lie along the sum, to be
  /// read in the order of memory. Weights that serve many products are transposed so, once.
  void transpose_weights(const Node& product, const Shape& loops, std::vector<View>& views) {
    constexpr int kFewUses = 4;
    constexpr int64_t kLargeWeights = 1 << 15;
    const bool in_lanes = list_.runs_in_lanes(loops);
    if (in_lanes && product.integers.size() != 1) return;
    const int64_t axis =
        in_lanes ? product.integers[0] : std::ranges::find(views[0].strides, 1) - views[0].strides.begin();
    if (axis == kMaxRank || loops[axis] < program::kLine / 2) return;
    for (const size_t side : {0, 1}) {
      View& weights = views[1 + side];
      const int id = product.operands[weights == view(product, 0) ? 0 : 1];
      const bool serves_many = uses_[id] > kFewUses || list_.layout() == Layout::row_by_row;
      const bool gains = in_lanes ? count_of(nodes_[id].shape) >= kLargeWeights : views[2 - side].strides[axis] == 0;
      if (weights.buffer != InstructionList::kWeightsBuffer || weights.strides[axis] <= 1 || !serves_many || !gains ||
          row_axes(nodes_[id].shape) > 0) {
        continue;
      }
      const auto [known, is_new] = transposed_.try_emplace({id, axis});
      if (is_new) {
        Strides hints = weights.strides;
        hints[axis] = -1;
        known->second = {list_.allocate(nodes_[id].shape).buffer, 0, dense_like(nodes_[id].shape, hints)};
        list_.copy(stages_[id], nodes_[id].shape, weights, known->second);
      }
      weights = known->second;
    }
  }

  /// In lanes, unless it is the same in all rows.
  View addend_of(const Node& product) {
    const View& own = view(product, 2);
    const bool varies = own.strides[std::ranges::find(product.shape, kRows) - product.shape.begin()] != 0;
    return varies && !list_.is_in_lanes(own) ? list_.copied(Stage::chunk, product.shape, own, true, false) : own;
  }

  /// The table's own axis is no loop: the indices move along it.
  static Instruction indexing(Kernel kernel, View& table, const Shape& shape, int64_t axis) {
    return {.kernel = kernel, .entries = shape[axis], .entry_stride = std::exchange(table.strides[axis], 0)};
  }

  View add_gather(int id, const Node& node) {
    const int64_t axis = node.integers[0];
    View table = view(node, 0);
    if (list_.is_in_lanes(table) && (shape(node, 0)[axis] == kRows || !list_.runs_in_lanes(node.shape)))
      table = list_.copied(Stage::chunk, shape(node, 0), table, false, false);
    const Instruction gather = indexing(Kernel::gather, table, shape(node, 0), axis);
    const View result = allocate(id, node.shape);
    list_.add(stages_[id], gather, node.shape, {result, table, view(node, 1)});
    return result;
  }

  View add_scatter(int id, const Node& node) {
    const int64_t axis = node.integers[0];
    const View result = allocate(id, node.shape[axis] == kRows ? Shape() : shape(node, 0));
    list_.clear(stages_[id] == Stage::total ? Stage::before : stages_[id], node.shape, result);
    View table = result;
    const Instruction scatter = indexing(Kernel::scatter, table, node.shape, axis);
    list_.add(stages_[id], scatter, shape(node, 0), {table, view(node, 0), view(node, 1)});
    return result;
  }

  View add_opaque(int id, const Node& node) {
    if (node.is(effects::kWeights))
      return {InstructionList::kWeightsBuffer, node.integers[0], dense_strides(node.shape)};
    if (node.is(effects::kLoad)) return add_load(id, node);
    if (node.is(kernels::kLayer)) return add_layer(id, node);
    if (node.is(effects::kSlopes)) return stored_slopes_.at(node.operands[0]);
    if (node.is(effects::kLayerBack)) return add_layer_back(id, node);
    if (node.is(kernels::kLoss))
      return add_on_buffers({.kernel = Kernel::loss}, node, {whole(node, 0), whole(node, 1)});

    if (node.is(effects::kStore)) {
      const Instruction store{.kernel = Kernel::store, .results = 0, .port = static_cast<Port>(node.integers[0])};
      list_.add(Stage::chunk, store, node.shape, {whole(node, 0)});
    } else if (node.is(effects::kReport)) {
      list_.add(stages_[id], {.kernel = Kernel::report, .results = 0, .column = node.integers[0]}, node.shape,
                {view(node, 0)});
    } else if (node.is(effects::kGive)) {
      const View place{InstructionList::kGradientBuffer, node.integers[0], dense_strides(node.shape)};
      if (view(node, 0) != place) list_.copy(stages_[id], node.shape, view(node, 0), place);
    } else {
      const bool is_state = view(node, 0).buffer == InstructionList::kWeightsBuffer;
      updates_.emplace_back(id, is_state ? list_.copied(stages_[id], node.shape, view(node, 0), false) : view(node, 0));
    }
    return {};
  }

  /// A ReLU is applied in registers, and its slope read off its value, only where both sides are dense.
  void choose_slopes() {
    for (const LayerKernel& layer : program_.layers) {
      const bool rectifies = layer.activation == Activation::relu && layer.kind == LayerKind::dense;
      slopes_.push_back(layer.activation == Activation::identity ? Slopes::none
                        : rectifies                              ? Slopes::in_values
                                                                 : Slopes::stored);
    }
    for (const int id : needed_) {
      const Node& node = nodes_[id];
      const bool feeds_other = node.is(effects::kLayerBack) && node.integers[1] != 0 &&
                               program_.layers[node.integers[0]].kind != LayerKind::dense;
      if (node.is(effects::kSlopes) || feeds_other) slopes_[nodes_[node.operands[0]].integers[0]] = Slopes::stored;
    }
  }

  /// For a kernel that takes whole buffers, the first of which has the node's shape.
  View add_on_buffers(const Instruction& instruction, const Node& node, std::vector<View> others) {
    const View result = list_.allocate(node.shape);
    others.insert(others.begin(), result);
    list_.add(Stage::chunk, instruction, node.shape, std::move(others));
    return result;
  }

  View add_layer(int id, const Node& node) {
    const auto index = static_cast<int>(node.integers[0]);
    std::vector<View> others{whole(node, 0)};
    if (slopes_[index] == Slopes::stored || program_.layers[index].drops)
      others.insert(others.begin(), stored_slopes_[id] = list_.allocate(node.shape));
    const auto results = static_cast<int>(others.size());
    return add_on_buffers({.kernel = Kernel::layer, .results = results, .layer = index, .slopes = slopes_[index]}, node,
                          others);
  }

  View add_layer_back(int id, const Node& node) {
    // It has one use as an effect.
    Instruction back{
        .kernel = Kernel::layer_back, .layer = static_cast<int>(node.integers[0]), .passes_back = uses_[id] > 1};
    std::vector<View> others{whole(node, 0), whole(node, 1)};
    if (node.integers[1] != 0) {
      back.feeder = static_cast<int>(nodes_[node.operands[0]].integers[0]);
      back.slopes = slopes_[back.feeder];
      if (const auto entry = stored_slopes_.find(node.operands[0]); entry != stored_slopes_.end())
        others.push_back(entry->second);
    }
    return add_on_buffers(back, node, others);
  }

  const Nodes& nodes_;
  std::vector<int> needed_;
  std::vector<int> uses_;
  std::vector<int> row_gathers_;
  const std::vector<Stage>& stages_;
  std::vector<Place> places_;
  std::map<int, int> hosts_;                            ///< the buffer of each that has been begun
  std::map<std::pair<int, int64_t>, View> transposed_;  ///< weights, by their node and innermost axis
  std::vector<int> open_sums_;                          ///< that have joined maps, and still have their rows apart
  std::vector<View> views_;
  Program& program_;
  InstructionList& list_;
  Fusion fusion_;
  std::vector<Slopes> slopes_;         ///< by layer
  std::map<int, View> stored_slopes_;  ///< by the layer's node
  std::vector<std::pair<int, View>> updates_;
};

}  // namespace

void emit(Operands effects, const std::vector<Stage>& stages, Program& program, InstructionList& list) {
  Emitter(effects, stages, program, list).run();
}

}  // namespace manyfit::graph
