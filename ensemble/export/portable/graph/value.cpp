#include "ensemble/export/portable/graph/value.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace manyfit::portable {
namespace {

bool is_constant(const Value& x) { return x->op == Op::constant; }

Node node_of(Op op, Type type, size_t width, std::vector<Value> operands) {
  size_t members = 0;
  for (const Value& operand : operands) members = std::max(members, operand->members);
  return {op, type, width, std::move(operands), members};
}

Node elementwise(Op op, Type type, std::vector<Value> operands) {
  size_t width = 1;
  for (const Value& operand : operands) width = std::max(width, operand->width);
  return node_of(op, type, width, std::move(operands));
}

Type common_type(const Value& a, const Value& b) {
  return !is_constant(a) ? a->type : !is_constant(b) ? b->type : Type::float32;
}

Value unary(Op op, const Value& x) { return Value(elementwise(op, x->type, {x})); }

Value binary(Op op, const Value& a, const Value& b) {
  const Type type = common_type(a, b);
  return Value(elementwise(op, type, {cast(a, type), cast(b, type)}));
}

Value comparison(Op op, const Value& a, const Value& b) {
  const Type type = common_type(a, b);
  return Value(elementwise(op, Type::truth, {cast(a, type), cast(b, type)}));
}

Value by_runs(Op op, Type type, size_t width, const Value& x, size_t run) {
  Node node = node_of(op, type, width, {x});
  node.run = run;
  return Value(std::move(node));
}

size_t total_width(const std::vector<Value>& parts) {
  size_t width = 0;
  for (const Value& part : parts) width += part->width;
  return width;
}

void visit(const Node& node, std::unordered_set<const Node*>& seen, std::vector<const Node*>& order) {
  if (!seen.insert(&node).second) return;
  for (const Value& operand : node.operands) visit(*operand, seen, order);
  order.push_back(&node);
}

}  // namespace

Value::Value(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}
Value::Value(double constant) : Value(std::vector{constant}) {}
Value::Value(std::vector<double> constants)
    : Value(Node{
          .op = Op::constant, .type = Type::float64, .width = constants.size(), .numbers = std::move(constants)}) {}

bool Node::is_slice() const {
  return std::ranges::adjacent_find(places, [](size_t a, size_t b) { return b != a + 1; }) == places.end();
}

std::vector<const Node*> in_order(std::span<const Value> results) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> order;
  for (const Value& result : results) visit(*result, seen, order);
  return order;
}

Value input(Type type, size_t width) { return Value(Node{Op::input, type, width}); }

Value texts(std::vector<std::string> constants) {
  Node node{Op::constant, Type::text, constants.size()};
  node.texts = std::move(constants);
  return Value(std::move(node));
}

Value weights(size_t members, std::vector<size_t> shape, WeightAt at, Type type) {
  Node node{Op::weights, type, std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies()), {}, members};
  node.shape = std::move(shape);
  node.weight_at = std::move(at);
  return Value(std::move(node));
}

Value cast(const Value& x, Type type) {
  if (x->type == type) return x;
  if (!is_constant(x)) return Value(elementwise(Op::cast, type, {x}));
  Node same = *x;
  same.type = type;
  return Value(std::move(same));
}

Value operator-(const Value& x) { return unary(Op::negate, x); }
Value exp(const Value& x) { return unary(Op::exp, x); }
Value log(const Value& x) { return unary(Op::log, x); }
Value sqrt(const Value& x) { return unary(Op::sqrt, x); }
Value erf(const Value& x) { return unary(Op::erf, x); }
Value sin(const Value& x) { return unary(Op::sin, x); }
Value cos(const Value& x) { return unary(Op::cos, x); }
Value tanh(const Value& x) { return unary(Op::tanh, x); }
Value nearbyint(const Value& x) { return unary(Op::nearbyint, x); }
Value is_nan(const Value& x) { return Value(elementwise(Op::is_nan, Type::truth, {x})); }

Value activate(const Value& x, Activation activation) {
  Node node = elementwise(Op::activate, x->type, {x});
  node.activation = activation;
  return Value(std::move(node));
}

Value operator+(const Value& a, const Value& b) { return binary(Op::add, a, b); }
Value operator-(const Value& a, const Value& b) { return binary(Op::subtract, a, b); }
Value operator*(const Value& a, const Value& b) { return binary(Op::multiply, a, b); }
Value operator/(const Value& a, const Value& b) { return binary(Op::divide, a, b); }
Value mul_add(const Value& a, const Value& b, const Value& c) { return a * b + c; }
Value at_least(const Value& x, const Value& floor) { return binary(Op::at_least, x, floor); }
Value at_most(const Value& x, const Value& ceiling) { return binary(Op::at_most, x, ceiling); }
Value operator<(const Value& a, const Value& b) { return comparison(Op::less, a, b); }
Value operator>(const Value& a, const Value& b) { return b < a; }
Value operator<=(const Value& a, const Value& b) { return comparison(Op::less_or_equal, a, b); }
Value equal(const Value& a, const Value& b) { return comparison(Op::equal, a, b); }
Value either(const Value& a, const Value& b) { return binary(Op::either, a, b); }

Value select(const Value& condition, const Value& yes, const Value& no) {
  const Type type = common_type(yes, no);
  return Value(elementwise(Op::select, type, {condition, cast(yes, type), cast(no, type)}));
}

Value pick(const Value& x, std::vector<size_t> places) {
  Node node = node_of(Op::pick, x->type, places.size(), {x});
  node.places = std::move(places);
  return node.width == x->width && node.is_slice() ? x : Value(std::move(node));
}

Value pick(const Value& x, size_t count, const std::function<size_t(size_t)>& place_of) {
  std::vector<size_t> places(count);
  for (size_t i = 0; i < count; ++i) places[i] = place_of(i);
  return pick(x, std::move(places));
}

Value slice(const Value& x, size_t first, size_t count) {
  return pick(x, count, [&](size_t i) { return first + i; });
}

Value join(std::vector<Value> parts) {
  return parts.size() == 1 ? parts[0] : Value(node_of(Op::join, parts[0]->type, total_width(parts), parts));
}

Value find(const Value& x, const Value& keys, const Value& answers, double otherwise) {
  return Value(node_of(Op::find, Type::integer, 1,
                       {x, cast(keys, x->type), cast(answers, Type::integer), cast(Value(otherwise), Type::integer)}));
}

Value fetch(const Value& table, const Value& indices) {
  const size_t run = is_constant(table) ? 1 : table->shape.back();
  Node node = node_of(Op::fetch, table->type, indices->width * run, {table, cast(indices, Type::integer)});
  node.run = run;
  return Value(std::move(node));
}

Value sum(const Value& x, size_t run) { return by_runs(Op::sum, x->type, x->width / run, x, run); }
Value argmax(const Value& x, size_t run) { return by_runs(Op::argmax, Type::integer, x->width / run, x, run); }
Value softmax(const Value& x, size_t run) { return by_runs(Op::softmax, x->type, x->width, x, run); }
Value sort(const Value& x, size_t run) { return by_runs(Op::sort, x->type, x->width, x, run); }
Value normalize(const Value& x) { return Value(node_of(Op::normalize, x->type, x->width, {x})); }

Value dense(const Value& x, const Value& matrix, const Value& bias) {
  return Value(node_of(Op::dense, x->type, bias->width, {x, matrix, bias}));
}

Value waves(const Value& x, const Value& frequency, const Value& phase, const Value& mixing) {
  return Value(node_of(Op::waves, x->type, x->width * mixing->shape[1], {x, frequency, phase, mixing}));
}

Value sum_over_members(std::vector<Value> parts) {
  return Value(Node{Op::sum_over_members, parts[0]->type, total_width(parts), std::move(parts)});
}

}  // namespace manyfit::portable
