// A number type that notes what is done to it. So the formulas that every engine shares also write a map's code.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <vector>

namespace manyfit::cpu::generated {

/// What one vector instruction does, or for the last two a few.
enum class Opcode : uint8_t {
  literal,  ///< whose bits are the detail
  load,     ///< of the operand that the detail names, as for the next
  store,
  add,
  subtract,
  multiply,
  divide,
  maximum,  ///< the second operand if either is NaN, as for the next
  minimum,
  mul_add,
  sqrt,
  floor,
  bit_and,
  bit_xor,
  add_integers,
  shift_left,  ///< by the detail, as for the next, which keeps the sign
  shift_right,
  from_integer,
  select,    ///< (a, b, yes, no), where the detail compares a with b
  mend_wave  ///< (y, x, |x|): y, but for the sine of a large x, or its cosine if the detail is 1
};

/// x86's own numbers. Both are false for a NaN.
enum class Relation : uint8_t { equal = 0x00, less = 0x11 };

/// Beyond this, a sine needs more digits of pi than two floats have.
constexpr float kLargeAngle = 1e5;

struct Operation {
  Opcode code;
  std::array<int, 4> operands{-1, -1, -1, -1};  ///< earlier operations
  uint32_t detail = 0;

  auto operator<=>(const Operation&) const = default;
};

class Expression;

/// The result of an operation, or a plain number until it is an operand of one.
struct Value {
  Expression* expression = nullptr;  ///< which a formula's own numbers do not know
  int id = -1;
  uint32_t bits = 0;

  Value() = default;
  explicit Value(float number);
  static Value of_bits(uint32_t bits);
};

/// Comparing is left to `select`, so that a truth value needs no register.
struct Comparison {
  Relation relation;
  Value a, b;
  bool is_negated = false;
};

class Expression {
 public:
  /// An operation that equals an earlier one is not added again.
  Value add(Opcode code, const std::vector<Value>& operands, uint32_t detail = 0);
  const std::vector<Operation>& operations() const { return operations_; }
  /// Where `value` is 1 or 0 by a comparison, that comparison.
  const Comparison* comparison_behind(const Value& value) const;

 private:
  friend Value select(const Comparison& condition, const Value& yes, const Value& no);

  std::vector<Operation> operations_;
  std::map<Operation, int> known_;
  std::map<int, Comparison> truths_;
};

/// At least one of the operands must know its expression.
Value apply(Opcode code, const std::vector<Value>& operands, uint32_t detail = 0);

inline Value operator+(const Value& a, const Value& b) { return apply(Opcode::add, {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return apply(Opcode::subtract, {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return apply(Opcode::multiply, {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return apply(Opcode::divide, {a, b}); }
inline Value operator&(const Value& a, const Value& b) { return apply(Opcode::bit_and, {a, b}); }
inline Value operator^(const Value& a, const Value& b) { return apply(Opcode::bit_xor, {a, b}); }
inline Value operator<<(const Value& a, int count) { return apply(Opcode::shift_left, {a}, count); }
inline Value operator>>(const Value& a, int count) { return apply(Opcode::shift_right, {a}, count); }
inline Value operator-(const Value& a) { return a ^ Value(-0.0F); }
inline Value mul_add(const Value& a, const Value& b, const Value& c) { return apply(Opcode::mul_add, {a, b, c}); }
inline Value at_least(Value x, Value floor) { return apply(Opcode::maximum, {floor, x}); }
inline Value at_most(Value x, Value ceiling) { return apply(Opcode::minimum, {ceiling, x}); }
inline Value sqrt(const Value& x) { return apply(Opcode::sqrt, {x}); }
inline Value floor(const Value& x) { return apply(Opcode::floor, {x}); }

inline Comparison operator<(const Value& a, const Value& b) { return {Relation::less, a, b}; }
Comparison operator==(const Value& a, const Value& b);
Value select(const Comparison& condition, const Value& yes, const Value& no);

// Each is good to a few units of the last place.

Value exp(Value x);
Value log(const Value& x);
Value pow(const Value& base, const Value& exponent);
Value sin(const Value& x);
Value cos(const Value& x);
Value tanh(const Value& x);
Value erf(Value x);

}  // namespace manyfit::cpu::generated
