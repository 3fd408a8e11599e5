#include "lib/program/chain.hpp"

#include <algorithm>

#include "lib/program/recognise.hpp"

namespace manyfit {
namespace {

using graph::node_of;
using graph::operand_of;
using graph::Role;
using graph::Tensor;

/// Whether there is nothing beside the layers: no state, no other parameter, and no input but x and the loss's y.
bool has_only_layers(const graph::Recognised& recognised) {
  const graph::Computation& all = recognised.computation;
  if (!all.output || recognised.layers.empty() || !all.records.empty()) return false;
  if (all.loss && !(node_of(*all.loss).is(graph::kernels::kLoss) && is_same(operand_of(*all.loss), *all.output)))
    return false;
  int inputs = 0;
  for (const Tensor& variable : all.variables) {
    const bool is_input = node_of(variable).is(Role::input);
    inputs += is_input ? 1 : 0;
    if (!is_input && recognised.homes[id_of(variable)].offset >= recognised.first_other) return false;
  }
  return inputs == (all.loss ? 2 : 1);
}

}  // namespace

bool Chain::is_perceptron() const {
  return shortcuts.empty() &&
         std::ranges::all_of(layers, [](const LayerKernel& layer) { return layer.kind == LayerKind::dense; });
}

std::optional<Chain> chain_of(const graph::Recognised& recognised) {
  if (!has_only_layers(recognised)) return std::nullopt;
  Chain chain{recognised.layers};
  Tensor at = *recognised.computation.output;
  std::optional<Tensor> passing;  // by the layers at hand
  for (size_t index = chain.layers.size(); index-- > 0;) {
    if (node_of(at).is(Function::add) && !passing && chain.layers[index].is_linear()) {
      const size_t later = node_of(at).operands[0] > node_of(at).operands[1] ? 0 : 1;
      passing = operand_of(at, 1 - later);
      at = operand_of(at, later);
      if (passing->shape() != at.shape()) return std::nullopt;
      chain.shortcuts.insert(chain.shortcuts.begin(), {0, index});
    }
    if (!node_of(at).is(graph::kernels::kLayer) || node_of(at).integers[0] != static_cast<int64_t>(index))
      return std::nullopt;
    at = operand_of(at);
    if (!passing || !is_same(at, *passing)) continue;
    if (index == 0 || index == chain.shortcuts[0].last || !chain.layers[index - 1].is_linear()) return std::nullopt;
    chain.shortcuts[0].first = index;
    passing.reset();
  }
  const auto& loss = recognised.computation.loss;
  if (passing || !node_of(at).is(Role::input) || (loss && is_same(at, operand_of(*loss, 1)))) return std::nullopt;
  return chain;
}

}  // namespace manyfit
