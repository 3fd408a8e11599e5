#include "lib/program/recognise.hpp"

#include <algorithm>
#include <map>

#include "lib/graph/rewrite.hpp"
#include "lib/nn/composites.hpp"
#include "lib/nn/layers.hpp"
#include "lib/program/chain.hpp"
#include "lib/program/lowering/view.hpp"

namespace manyfit::graph {
namespace {

bool is_batch(const Tensor& x) {
  return x.shape().size() == 2 && has_rows_first(x.shape()) && x.shape()[1] <= Layers::kMaxWidth &&
         x.type() == Type::real;
}

Tensor without_reshapes(Tensor x) {
  while (node_of(x).op == Op::reshape) x = operand_of(x);
  return x;
}

/// The input that holds the same numbers, if there is one.
std::optional<Tensor> input_under(Tensor x) {
  while (node_of(x).op == Op::reshape || (node_of(x).op == Op::cast && x.type() == Type::real)) x = operand_of(x);
  return node_of(x).is(Role::input) ? std::optional(x) : std::nullopt;
}

struct FoundLoss {
  Tensor outputs;
  Tensor y;
  Objective objective{};
};

std::optional<FoundLoss> loss_between(const Tensor& outputs, const Tensor& targets, const Objective& objective = {}) {
  const Tensor bare = without_reshapes(outputs);
  const std::optional<Tensor> y = input_under(targets);
  if (!y || !(is_batch(bare) || is_batch(outputs))) return std::nullopt;
  return FoundLoss{is_batch(bare) ? bare : outputs, *y, objective};
}

/// An engine averages a loss for each row, so a mean that the user took changes nothing.
std::optional<FoundLoss> find_loss(const Tensor& loss) {
  Tensor each = without_reshapes(loss);
  while (node_of(each).is(composites::kMean)) each = without_reshapes(operand_of(each));
  const Node& node = node_of(each);
  if (const auto objective = objective_of(node)) return loss_between(operand_of(each), operand_of(each, 1), *objective);

  if (!node.is(Function::multiply) || node.operands[0] != node.operands[1]) return std::nullopt;
  const Tensor error = without_reshapes(operand_of(each));
  if (!node_of(error).is(Function::subtract)) return std::nullopt;
  const Tensor a = operand_of(error);
  const Tensor b = operand_of(error, 1);
  if (a.shape() != b.shape()) return std::nullopt;
  return input_under(b) ? loss_between(a, b) : loss_between(b, a);
}

struct FoundLayer {
  LayerKernel kernel;
  Tensor x;
  Tensors parameters{};     ///< in the kernel's order
  bool transposes = false;  ///< the first of them
};

class LayerFinder {
 public:
  explicit LayerFinder(Operands results) : uses_(count_uses(results)) {
    for (const int id : needed_by(results)) visit(nodes_of(results).tensor(id));
  }

  /// By the id of each one's last node.
  std::map<int, FoundLayer>& found() { return found_; }

 private:
  bool is_read_once(const Tensor& x) const { return uses_[id_of(x)] == 1; }
  bool is_own_parameter(const Tensor& x) const { return is_read_once(x) && node_of(x).is(Role::parameter); }

  void visit(const Tensor& y) {
    const Node& node = node_of(y);
    if (node.operands.empty() || !is_batch(y)) return;
    if (const auto activation = activation_of(y)) {
      if (LayerKernel* layer = extended(y, &LayerKernel::is_linear)) layer->activation = *activation;
    } else if (node.is(composites::kDropout)) {
      if (LayerKernel* layer = extended(y, [](const LayerKernel& so_far) { return !so_far.drops; })) {
        layer->drops = true;
        layer->stream = static_cast<uint32_t>(node.integers[0]);
      }
    } else if (auto layer = node.is(Function::add) ? dense_at(y) : composite_at(y);
               layer && is_batch(layer->x) &&
               std::ranges::all_of(layer->parameters, [&](const Tensor& each) { return is_own_parameter(each); })) {
      layer->kernel.inputs = static_cast<int>(layer->x.shape()[1]);
      layer->kernel.outputs = static_cast<int>(y.shape()[1]);
      found_.emplace(id_of(y), std::move(*layer));
    }
  }

  /// The layer that ended at y's operand, and now ends at y. None if another node needs what it gave so far.
  LayerKernel* extended(const Tensor& y, const auto& has_room) {
    const auto entry = found_.find(node_of(y).operands[0]);
    if (entry == found_.end() || uses_[entry->first] > 1 || !std::invoke(has_room, entry->second.kernel))
      return nullptr;
    auto moved = found_.extract(entry);
    moved.key() = id_of(y);
    return &found_.insert(std::move(moved)).position->second.kernel;
  }

  /// x W' + b, as PyTorch keeps its weights, or x W + b, as JAX does.
  std::optional<FoundLayer> dense_at(const Tensor& y) const {
    const size_t side = node_of(operand_of(y)).is(composites::kMatmul) ? 0 : 1;
    const Tensor product = operand_of(y, side);
    const Tensor added = operand_of(y, 1 - side);
    const Tensor bias = node_of(added).op == Op::reshape && is_read_once(added) ? operand_of(added) : added;
    if (!node_of(product).is(composites::kMatmul) || !is_read_once(product) || product.shape() != y.shape() ||
        padded_to(2, added.shape()) != Shape{1, y.shape()[1]}) {
      return std::nullopt;
    }
    const Tensor right = operand_of(product, 1);
    const bool is_transposed =
        node_of(right).op == Op::transpose && is_read_once(right) && node_of(right).integers == Integers{1, 0};
    return FoundLayer{{}, operand_of(product), {is_transposed ? operand_of(right) : right, bias}, !is_transposed};
  }

  static std::optional<FoundLayer> composite_at(const Tensor& y) {
    const Node& node = node_of(y);
    FoundLayer layer{{}, operand_of(y)};
    for (size_t i = 1; i < node.operands.size(); ++i) layer.parameters.push_back(operand_of(y, i));
    const auto size = [&](size_t axis) { return static_cast<int>(layer.parameters[0].shape()[axis]); };
    if (node.is(composites::kLayerNorm)) {
      layer.kernel = {.kind = LayerKind::norm};
    } else if (node.is(composites::kScale)) {
      layer.kernel = {.kind = LayerKind::scale, .gain = static_cast<float>(node.numbers[0])};
    } else if (node.is(composites::kPeriodic) && count_of(layer.parameters[0].shape()) <= Layers::kMaxWidth) {
      layer.kernel = {.kind = LayerKind::periodic, .embedded = size(0), .width = size(1)};
    } else if (node.is(composites::kLookup)) {
      layer.kernel = {.kind = LayerKind::lookup,
                      .embedded = static_cast<int>(node.integers[0]),
                      .width = size(1),
                      .entries = size(0)};
    } else {
      return std::nullopt;
    }
    return layer;
  }

  std::vector<int> uses_;
  std::map<int, FoundLayer> found_;
};

/// Whether a node is a large image, or a product of a row's own large matrices.
bool is_wide(const Nodes& nodes, const Node& node) {
  constexpr int64_t kLargeImage = 1 << 16;
  constexpr int64_t kManyProducts = 1 << 16;
  if (node.is(composites::kConv) || node.is(composites::kConvTranspose)) return count_of(node.shape) >= kLargeImage;
  if (!node.is(composites::kMatmul)) return false;
  const Shape& left = nodes[node.operands[0]].shape;
  const Shape& right = nodes[node.operands[1]].shape;
  return row_axes(left) == 1 && row_axes(right) == 1 && std::min({left.back(), left.end()[-2], right.back()}) > 1 &&
         count_of(node.shape) * left.back() >= kManyProducts;
}

/// Each row then reads all the weights, so they must be fewer than its own values.
bool has_wide_rows(const Nodes& nodes) {
  bool has_any = false;
  int64_t values = 0;
  int64_t weights = 0;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    if (row_axes(node.shape) != 1 || is_view(node)) continue;
    has_any |= is_wide(nodes, node);
    values += count_of(node.shape);
    for (const int operand : node.operands)
      weights += node.op == Op::composite && row_axes(nodes[operand].shape) == 0 ? count_of(nodes[operand].shape) : 0;
  }
  return has_any && weights <= values;
}

void find_homes(const Tensors& variables, std::map<int, FoundLayer>& layers, Recognised& result) {
  std::vector<std::optional<Home>> homes(variables.size());
  size_t next = 0;
  const auto place = [&](const Tensor& variable, bool transposed = false) {
    homes[id_of(variable)] = {next, transposed};
    next += count_of(variable.shape());
  };
  for (auto& [id, layer] : layers) {
    layer.kernel.weight = next;
    for (const Tensor& each : layer.parameters) place(each, layer.transposes && &each == layer.parameters.data());
    layer.kernel.end = next;
    layer.kernel.bias = next - (layer.kernel.kind == LayerKind::dense ? layer.kernel.outputs : 0);
  }
  result.first_other = next;
  for (const Role role : {Role::parameter, Role::state}) {
    for (const Tensor& variable : variables) {
      if (node_of(variable).is(role) && !homes[id_of(variable)]) place(variable);
    }
  }
  for (const std::optional<Home>& home : homes) result.homes.push_back(home.value_or(Home()));
}

Recognised recognised(const Computation& computation, bool seeks_layers) {
  // The loss's kernel reads only the outputs and y, so they stand in for it while the layers are sought.
  const std::optional<FoundLoss> loss = computation.loss ? find_loss(*computation.loss) : std::nullopt;
  Computation source = computation;
  if (loss) source.loss = loss->outputs;

  Recognised result{.computation = computation,
                    .objective = loss ? loss->objective : Objective(),
                    .has_wide_rows = has_wide_rows(*computation.nodes)};
  std::map<int, FoundLayer> layers;
  if (seeks_layers && !result.has_wide_rows) layers = std::move(LayerFinder(source.results()).found());
  find_homes(source.variables, layers, result);
  if (result.has_wide_rows || (layers.empty() && !loss)) return result;
  const auto nodes = std::make_shared<Nodes>();
  Tensors made(source.nodes->size());
  result.computation = rewrite(source, nodes, [&](const Tensor& old, Operands operands) {
    const auto entry = layers.find(id_of(old));
    if (entry == layers.end()) return made[id_of(old)] = remake(*nodes, old, operands);
    const Node call{.op = Op::composite,
                    .integers = {std::ssize(result.layers)},
                    .composite = &kernels::kLayer,
                    .shape = old.shape()};
    result.layers.push_back(entry->second.kernel);
    return made[id_of(old)] = apply(*nodes, call, {&made[id_of(entry->second.x)], 1});
  });
  if (loss) {
    result.computation.loss =
        apply(*nodes, {.op = Op::composite, .composite = &kernels::kLoss, .shape = loss->outputs.shape()},
              Tensors{*result.computation.loss, made[id_of(loss->y)]});
  }
  result.computation = compacted(result.computation);
  return result;
}

/// The general instructions are quicker for a small dense layer, unless it has what its kernel does in passing.
bool gains_by_kernel(const LayerKernel& layer) {
  constexpr int64_t kFewWeights = 64 * 64;
  return layer.kind != LayerKind::dense || layer.drops || layer.activation == Activation::relu ||
         int64_t{layer.inputs} * layer.outputs > kFewWeights;
}

}  // namespace

std::optional<Tensor> outputs_of_built_in(const Tensor& loss) {
  const std::optional<FoundLoss> found = find_loss(loss);
  return found ? std::optional(found->outputs) : std::nullopt;
}

Recognised recognise(const Computation& computation) {
  Recognised found = recognised(computation, true);
  const bool gains = found.layers.empty() || std::ranges::any_of(found.layers, gains_by_kernel) || chain_of(found);
  return gains ? found : recognised(computation, false);
}

}  // namespace manyfit::graph
