// The primitives that change a gradient and no value.
#include <algorithm>

#include "lib/graph/primitives/primitive.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph::primitives {
namespace {

struct LikeItsOperand {
  static constexpr size_t kOperands = 1;

  static void infer(Node& node, Operands operands) {
    node.type = operands[0].type();
    node.shape = operands[0].shape();
  }
  static void compute(const Arguments& in, Values& result) { result.numbers = in[0].numbers; }
};

struct StopGradient : LikeItsOperand {
  static constexpr auto kName = "stop_gradient";
};

/// (y) {a number that tells it from others}: stands for the gradient by y, until that is known.
struct Cotangent : LikeItsOperand {
  static constexpr auto kName = "cotangent";
};

/// (y, its cotangent, x, the gradient by x, and further such pairs): y, with a derivative of the user's own.
struct WithGradient : LikeItsOperand {
  static constexpr auto kName = "with_gradient";
  static constexpr size_t kOperands = kAnyOperands;

  static void infer(Node& node, Operands operands) {
    need(operands.size() >= 4 && operands.size() % 2 == 0, "it needs a gradient for each of one or more tensors");
    for (size_t i = 0; i < operands.size(); i += 2) {
      need(operands[i].type() == Type::real && operands[i + 1].type() == Type::real &&
               operands[i].shape() == operands[i + 1].shape(),
           "each gradient must be real, and have the shape of its tensor");
    }
    LikeItsOperand::infer(node, operands);
  }

  static std::optional<Tensor> backward(const Tensor& y, size_t operand, const Tensor& dy) {
    if (operand < 2 || operand % 2 != 0) return std::nullopt;
    const Tensor formula = operand_of(y, operand + 1);
    const Tensor cotangent = operand_of(y, 1);
    const auto put_in = [&](const Tensor& old, Operands operands) {
      if (is_same(old, cotangent)) return dy;
      return std::ranges::equal(operands, node_of(old).operands, {}, id_of) ? old : remake(nodes_of(y), old, operands);
    };
    return rewrite({&formula, 1}, put_in, id_of(cotangent))[0];
  }
};

}  // namespace

constinit const Primitive kStopGradient = describe<StopGradient>();
constinit const Primitive kCotangent = describe<Cotangent>();
constinit const Primitive kWithGradient = describe<WithGradient>();

}  // namespace manyfit::graph::primitives
