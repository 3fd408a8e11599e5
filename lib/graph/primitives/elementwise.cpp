// The primitives that treat each element alone. The functions' own formulas and derivatives are in functions.hpp.
#include <cmath>

#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph::primitives {
namespace {

/// Its operands broadcast, and are of one type but for the condition of `where`.
struct Elementwise {
  static constexpr auto kName = "function";
  static constexpr size_t kOperands = kAnyOperands;

  static void infer(Node& node, Operands operands) {
    using functions::Domain;
    const Domain domain = domain_of(node.function);
    const bool chooses = node.function == Function::where;
    const Type type = operands.back().type();
    need(!chooses || operands[0].type() == Type::boolean, "the condition must be boolean, as `x > 0` is");
    for (const Tensor& operand : operands.subspan(chooses ? 1 : 0)) need(operand.type() == type, "their types differ");
    need(type != Type::text && (domain != Domain::reals || is_real(type)) &&
             (domain != Domain::numbers || type != Type::boolean),
         "it does not take that type");
    node.type = domain == Domain::comparison ? Type::boolean : type;
    node.shape = operands[0].shape();
    for (const Tensor& operand : operands.subspan(1)) {
      if (operand.shape() != node.shape) node.shape = broadcast_shapes(node.shape, operand.shape());
    }
  }

  static std::optional<Tensor> backward(const Tensor& y, size_t operand, const Tensor& dy) {
    const auto i = static_cast<int>(operand);
    const auto x = [&](size_t index) { return operand_of(y, index); };
    std::optional<Tensor> dx;
    with_function(node_of(y).function, [&]<class Formula>(Formula /*formula*/) {
      if constexpr (requires { Formula::backward(i, dy, y, y); }) dx = Formula::backward(i, dy, y, x(0));
      if constexpr (requires { Formula::backward(i, dy, y, y, y); }) dx = Formula::backward(i, dy, y, x(0), x(1));
      if constexpr (requires { Formula::backward(i, dy, y, y, y, y); })
        dx = Formula::backward(i, dy, y, x(0), x(1), x(2));
    });
    return dx ? std::optional(sum_to(*dx, x(operand).shape())) : std::nullopt;
  }

  static void compute(const Arguments& in, Values& result) {
    const size_t last = in.operands.size() - 1;
    const size_t rank = result.shape.size();
    with_function(in.node.function, [&](auto formula) {
      for_each_index(result.shape, [&](const Index& index) {
        result.at(index) = functions::value_of(formula, in[0].at(index, rank),
                                               in[std::min<size_t>(1, last)].at(index, rank), in[last].at(index, rank));
      });
    });
  }
};

/// {the Type}. A comparison, and not a cast, makes truth values.
struct Cast {
  static constexpr auto kName = "cast";
  static constexpr size_t kOperands = 1;

  static void infer(Node& node, Operands operands) {
    need(node.integers.size() == 1 && node.integers[0] >= static_cast<int64_t>(Type::integer) &&
             node.integers[0] <= static_cast<int64_t>(Type::float64) && operands[0].type() != Type::text,
         "only numbers and truth values become numbers");
    node.type = static_cast<Type>(node.integers[0]);
    node.shape = operands[0].shape();
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    return cast(dy, operand_of(y).type());
  }
  static void compute(const Arguments& in, Values& result) {
    result.numbers = in[0].numbers;
    for (double& number : result.numbers) number = in.node.type == Type::integer ? std::trunc(number) : number;
  }
};

}  // namespace

constinit const Primitive kFunction = describe<Elementwise>();
constinit const Primitive kCast = describe<Cast>();

}  // namespace manyfit::graph::primitives
