// The element-wise operations as users write them: with plain numbers, and with operands of unlike types.
#include "lib/graph/elementwise.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph {
namespace {

using functions::Domain;

bool is_constant(const Tensor& x) { return is_plain(x) || node_of(x).op == Op::constant; }

/// NumPy would take [rows, 1] - [rows] for all pairs of rows, which is hardly ever what was meant.
void refuse_crossed_rows(const Tensor& a, const Tensor& b) {
  if (a.shape().size() == b.shape().size() || row_axes(a.shape()) != 1 || row_axes(b.shape()) != 1) return;
  const auto from_end = [](const Shape& shape) { return shape.end() - std::ranges::find(shape, kRows); };
  if (from_end(a.shape()) != from_end(b.shape()))
    refuse("their rows would fall on different axes. Reshape one to as many axes as the other has");
}

Tensor of_plain_numbers(Function function, const Tensors& operands) {
  const auto number = [&](size_t index) { return Nodes::number_of(operands[std::min(index, operands.size() - 1)]); };
  double result = 0;
  with_function(function,
                [&](auto formula) { result = functions::value_of(formula, number(0), number(1), number(2)); });
  return Nodes::plain(result, domain_of(function) == Domain::comparison ? Type::boolean : operands.back().type());
}

Tensor elementwise(Function function, const Tensors& given) {
  Node node{.op = Op::function, .function = function};
  return explained(node.name(), given, [&] {
    Tensors operands = given;
    const auto values = std::span(operands).subspan(function == Function::where ? 1 : 0);
    const Domain domain = domain_of(function);
    const Type least = domain == Domain::reals ? Type::real : domain == Domain::numbers ? Type::integer : Type::boolean;
    const Type type = std::max(common_type(values), least);
    for (Tensor& value : values) value = cast(value, type);
    for (const Tensor& operand : operands) {
      for (const Tensor& other : operands) refuse_crossed_rows(operand, other);
    }
    if (std::ranges::all_of(operands, is_plain)) return of_plain_numbers(function, operands);
    return apply(nodes_of(operands), std::move(node), operands);
  });
}

/// A plain number goes last, where it gets a tie's gradient.
Tensor bound(Function function, const Tensor& a, const Tensor& b) {
  return elementwise(function, is_plain(a) ? Tensors{b, a} : Tensors{a, b});
}

Tensor truth_of(const Tensor& x) { return cast(x, Type::boolean); }

}  // namespace

Type common_type(Operands operands) {
  Type of_constants = Type::boolean;
  Type of_others = Type::boolean;
  for (const Tensor& operand : operands) {
    Type& widest = is_constant(operand) ? of_constants : of_others;
    widest = std::max(widest, operand.type());
  }
  return is_real(of_others) ? of_others : std::max(of_others, of_constants);
}

Tensor cast(const Tensor& x, Type type) {
  if (x.type() == type) return x;
  if (type == Type::boolean) return equal(equal(x, 0), Nodes::plain(0, Type::boolean));
  const bool keeps_values = type != Type::integer || !is_real(x.type());
  if (is_plain(x)) return Nodes::plain(keeps_values ? Nodes::number_of(x) : std::trunc(Nodes::number_of(x)), type);
  return explained("cast", {x}, [&] {
    if (node_of(x).op != Op::constant || !keeps_values) return apply(Op::cast, {x}, {static_cast<int64_t>(type)});
    Node retyped = node_of(x);
    retyped.type = type;
    return apply(nodes_of(x), std::move(retyped), {});
  });
}

Tensor stop_gradient(const Tensor& x) { return is_plain(x) ? x : apply(Op::stop_gradient, {x}); }

Tensor operator-(const Tensor& x) { return x * -1; }
Tensor operator+(const Tensor& a, const Tensor& b) { return elementwise(Function::add, {a, b}); }
Tensor operator-(const Tensor& a, const Tensor& b) { return elementwise(Function::subtract, {a, b}); }
Tensor operator*(const Tensor& a, const Tensor& b) { return elementwise(Function::multiply, {a, b}); }
Tensor operator/(const Tensor& a, const Tensor& b) { return elementwise(Function::divide, {a, b}); }
Tensor maximum(const Tensor& a, const Tensor& b) { return bound(Function::maximum, a, b); }
Tensor minimum(const Tensor& a, const Tensor& b) { return bound(Function::minimum, a, b); }

Tensor pow(const Tensor& base, const Tensor& exponent) {
  const double power = is_plain(exponent) ? Nodes::number_of(exponent) : 0;
  if (power != 1 && power != 2 && power != 3 && power != 4) return elementwise(Function::power, {base, exponent});
  const Tensor x = cast(base, std::max(base.type(), Type::real));
  return power == 1 ? x : power == 2 ? square(x) : power == 3 ? square(x) * x : square(square(x));
}

Tensor exp(const Tensor& x) { return elementwise(Function::exp, {x}); }
Tensor log(const Tensor& x) { return elementwise(Function::log, {x}); }
Tensor sqrt(const Tensor& x) { return elementwise(Function::sqrt, {x}); }
Tensor sin(const Tensor& x) { return elementwise(Function::sin, {x}); }
Tensor cos(const Tensor& x) { return elementwise(Function::cos, {x}); }
Tensor tanh(const Tensor& x) { return elementwise(Function::tanh, {x}); }
Tensor sigmoid(const Tensor& x) { return elementwise(Function::sigmoid, {x}); }
Tensor erf(const Tensor& x) { return elementwise(Function::erf, {x}); }
Tensor floor(const Tensor& x) { return elementwise(Function::floor, {x}); }
Tensor square(const Tensor& x) { return x * x; }
/// Its slope at zero is zero.
Tensor abs(const Tensor& x) { return x * ((x > 0) - (x < 0)); }

Tensor operator<(const Tensor& a, const Tensor& b) { return elementwise(Function::less, {a, b}); }
Tensor operator>(const Tensor& a, const Tensor& b) {
  return explained("greater", {a, b}, [&] { return b < a; });
}
Tensor operator<=(const Tensor& a, const Tensor& b) {
  return explained("less_equal", {a, b}, [&] { return (a < b) | equal(a, b); });
}
Tensor operator>=(const Tensor& a, const Tensor& b) {
  return explained("greater_equal", {a, b}, [&] { return b <= a; });
}
Tensor equal(const Tensor& a, const Tensor& b) { return elementwise(Function::equal, {a, b}); }
Tensor operator!(const Tensor& condition) { return equal(condition, Nodes::plain(0, Type::boolean)); }
Tensor operator&(const Tensor& a, const Tensor& b) { return minimum(truth_of(a), truth_of(b)); }
Tensor operator|(const Tensor& a, const Tensor& b) { return maximum(truth_of(a), truth_of(b)); }

Tensor where(const Tensor& condition, const Tensor& yes, const Tensor& no) {
  return elementwise(Function::where, {is_plain(condition) ? truth_of(condition) : condition, yes, no});
}

}  // namespace manyfit::graph
