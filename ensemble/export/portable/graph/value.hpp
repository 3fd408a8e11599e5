// A number type that records what is done with it. The formulas of lib/math run on it unchanged, and each format
// writes the record out in its own language.
//
// A Value is `width` numbers for each row. One that depends on weights also exists once for each member of a stack,
// until `sum_over_members`. In element-wise operations, a width of 1 stands for any.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/math/choices.hpp"

namespace manyfit::portable {

enum class Type : uint8_t { float32, float64, integer, truth, text };

/// Each is explained at the function of the same name.
enum class Op : uint8_t {
  // Without operands.
  input,
  constant,
  weights,
  // Element by element.
  cast,
  negate,
  exp,
  log,
  sqrt,
  erf,
  sin,
  cos,
  tanh,
  nearbyint,
  is_nan,
  activate,
  add,
  subtract,
  multiply,
  divide,
  at_least,
  at_most,
  less,
  less_or_equal,
  equal,
  either,
  select,
  // The rest.
  pick,
  join,
  find,
  fetch,
  sum,
  argmax,
  softmax,
  sort,
  normalize,
  dense,
  waves,
  sum_over_members,
};

constexpr bool is_elementwise(Op op) { return op >= Op::cast && op <= Op::select; }

struct Node;

class Value {
 public:
  explicit Value(Node node);
  /// Constants take the type of the value that they meet.
  explicit Value(double constant = 0);
  explicit Value(std::vector<double> constants);

  const Node& operator*() const { return *node_; }
  const Node* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const Node> node_;
};

/// Weights stay in the model until a format writes them.
using WeightAt = std::function<double(size_t member, size_t index)>;

struct Node {
  Op op;
  Type type;
  size_t width;
  std::vector<Value> operands{};
  size_t members = 0;  ///< 0 if it is the same for all

  std::vector<double> numbers{};     ///< constant
  std::vector<std::string> texts{};  ///< constant
  std::vector<size_t> shape{};       ///< weights, of one member
  WeightAt weight_at{};              ///< weights
  Activation activation{};           ///< activate
  std::vector<size_t> places{};      ///< pick
  size_t run = 0;                    ///< sum, argmax, softmax, sort; and fetch, as the width of an entry

  const Node& operand(size_t index) const { return *operands[index]; }
  /// Whether `places` are neighbours, in order.
  bool is_slice() const;
};

/// All that the results depend on, each node after its operands.
std::vector<const Node*> in_order(std::span<const Value> results);

Value input(Type type, size_t width);
Value texts(std::vector<std::string> constants);
Value weights(size_t members, std::vector<size_t> shape, WeightAt at, Type type = Type::float32);

Value cast(const Value& x, Type type);
Value operator-(const Value& x);
Value exp(const Value& x);
Value log(const Value& x);
Value sqrt(const Value& x);
Value erf(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value tanh(const Value& x);
Value nearbyint(const Value& x);
Value is_nan(const Value& x);
/// As one node, for a format that has an operator for it.
Value activate(const Value& x, Activation activation);
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value mul_add(const Value& a, const Value& b, const Value& c);
Value at_least(const Value& x, const Value& floor);
Value at_most(const Value& x, const Value& ceiling);
Value operator<(const Value& a, const Value& b);
Value operator>(const Value& a, const Value& b);
Value operator<=(const Value& a, const Value& b);
Value equal(const Value& a, const Value& b);
Value either(const Value& a, const Value& b);
Value select(const Value& condition, const Value& yes, const Value& no);

/// The elements at these places, in this order.
Value pick(const Value& x, std::vector<size_t> places);
Value pick(const Value& x, size_t count, const std::function<size_t(size_t)>& place_of);
Value slice(const Value& x, size_t first, size_t count);
/// One after another.
Value join(std::vector<Value> parts);
/// The answer that goes with the key equal to x, or else `otherwise`. All but x are constants, and the keys rise.
Value find(const Value& x, const Value& keys, const Value& answers, double otherwise);
/// For each index, that entry of a table: one of some constants, or a line of weights [entries, width].
Value fetch(const Value& table, const Value& indices);

// These treat each run of so many neighbours apart.
Value sum(const Value& x, size_t run);
Value argmax(const Value& x, size_t run);
Value softmax(const Value& x, size_t run);
Value sort(const Value& x, size_t run);

/// To mean 0 and variance 1, as layers::Norm does.
Value normalize(const Value& x);
/// x times `matrix` [inputs, outputs], plus the bias.
Value dense(const Value& x, const Value& matrix, const Value& bias);
/// For each element, mixtures of cos(frequency x + phase). Those two are [width, waves, 1], in radians, and `mixing` is
/// [width, mixtures, waves].
Value waves(const Value& x, const Value& frequency, const Value& phase, const Value& mixing);
/// The sums of all parts, joined.
Value sum_over_members(std::vector<Value> parts);

}  // namespace manyfit::portable
