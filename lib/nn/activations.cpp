#include "lib/nn/activations.hpp"

#include <algorithm>

#include "lib/graph/elementwise.hpp"
#include "lib/math/activation.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit::graph {
namespace {

Tensor define_activation(Operands operands, const Node& call) {
  Tensor y;
  with_activation(static_cast<Activation>(call.composite->variant),
                  [&](auto formula) { y = formula(operands[0]).value; });
  return y;
}

/// These need no composite.
constexpr std::pair<Activation, Function> kPrimitive[]{
    {Activation::tanh, Function::tanh}, {Activation::sigmoid, Function::sigmoid}, {Activation::sine, Function::sin}};

}  // namespace

const Composite& composites::of(Activation activation) {
  static const std::vector<Composite> kAll = [] {
    std::vector<Composite> all(names_of(Activation{}).size());
    for (int i = 0; i < std::ssize(all); ++i) all[i] = {names_of(Activation{})[i], 1, define_activation, i};
    return all;
  }();
  return kAll[static_cast<size_t>(activation)];
}

std::optional<Activation> activation_of(const Tensor& y) {
  const Node& node = node_of(y);
  if (node.composite != nullptr && node.composite->define == define_activation)
    return static_cast<Activation>(node.composite->variant);
  if (node.is(Function::maximum) && node_of(operand_of(y, 1)).is_number(0) && operand_of(y).shape() == y.shape())
    return Activation::relu;
  for (const auto& [activation, function] : kPrimitive) {
    if (node.is(function)) return activation;
  }
  return std::nullopt;
}

Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::identity) return x;
  return explained(name_of(activation), {x}, [&] {
    const Tensors real{cast(x, std::max(x.type(), Type::real))};
    for (const auto& [own, function] : kPrimitive) {
      if (own == activation) return apply(nodes_of(real), {.op = Op::function, .function = function}, real);
    }
    return call(composites::of(activation), real);
  });
}

Tensor activate(const Tensor& x, std::string_view activation) {
  return activate(x, parse_choice<Activation>("The activation", activation));
}

Tensor relu(const Tensor& x) { return activate(x, Activation::relu); }
Tensor softplus(const Tensor& x) { return losses::Softplus<Tensor>(x).value; }

}  // namespace manyfit::graph
