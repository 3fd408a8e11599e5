// The primitives that combine elements along some axes: {axes...}, rising. Those axes stay, with a size of 1.
#include <algorithm>
#include <cmath>

#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph::primitives {
namespace {

void infer_reduced(Node& node, Type type, Shape shape) {
  need(type != Type::text && type != Type::boolean, "it takes only numbers");
  need(std::ranges::adjacent_find(node.integers, std::greater_equal()) == node.integers.end(), "the axes must rise");
  for (size_t i = 0; i < node.integers.size(); ++i) shape[axis_at(node, i, shape)] = 1;
  node.type = type;
  node.shape = std::move(shape);
}

struct Reduction {
  static constexpr size_t kOperands = 1;
  static void infer(Node& node, Operands operands) { infer_reduced(node, operands[0].type(), operands[0].shape()); }
};

struct Sum : Reduction {
  static constexpr auto kName = "sum";

  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    return broadcast_to(dy, operand_of(y).shape());
  }
  static void compute(const Arguments& in, Values& result) {
    for_each_index(in[0].shape, [&](const Index& index) { result.at(index) += in[0].at(index); });
  }
};

struct Max : Reduction {
  static constexpr auto kName = "max";

  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    const Tensor is_largest = cast(equal(operand_of(y), y), y.type());
    return is_largest * (dy / reduce(Op::sum, is_largest, node_of(y).integers));
  }
  static void compute(const Arguments& in, Values& result) {
    std::ranges::fill(result.numbers, -INFINITY);
    for_each_index(in[0].shape, [&](const Index& index) {
      result.at(index) = functions::Maximum::value(result.at(index), in[0].at(index));
    });
  }
};

/// sum(a * b), for operands of one rank, without ever holding a * b. Every matrix product and its derivatives are one.
struct Dot {
  static constexpr auto kName = "dot";
  static constexpr size_t kOperands = 2;

  static void infer(Node& node, Operands operands) {
    const Tensor& a = operands[0];
    const Tensor& b = operands[1];
    need(a.shape().size() == b.shape().size() && a.type() == b.type(), "they must be of one rank and type");
    const Shape joint = broadcast_shapes(a.shape(), b.shape());
    check_limits(joint);
    infer_reduced(node, a.type(), joint);
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t operand, const Tensor& dy) {
    const Shape own = operand_of(y, operand).shape();
    const Tensor other = operand_of(y, 1 - operand);
    return broadcast_to(dot(dy, other, repeated_axes(own, other.shape())), own);
  }
  static void compute(const Arguments& in, Values& result) {
    for_each_index(broadcast_shapes(in[0].shape, in[1].shape),
                   [&](const Index& index) { result.at(index) += in[0].at(index) * in[1].at(index); });
  }
};

}  // namespace

constinit const Primitive kSum = describe<Sum>();
constinit const Primitive kMax = describe<Max>();
constinit const Primitive kDot = describe<Dot>();

}  // namespace manyfit::graph::primitives
