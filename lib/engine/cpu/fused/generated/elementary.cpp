// The elementary functions. Their polynomials are minimax fits, whose errors before rounding are below 4e-8.
#include <cmath>

#include "lib/engine/cpu/fused/generated/expression.hpp"
#include "lib/math/approximations.hpp"

namespace manyfit::cpu::generated {
namespace {

using approximations::polynomial;

/// A sum with this is rounded to a whole number, which its lowest bits then hold.
constexpr float kRounder = 0x1.8p23F;
// Each constant is the sum of two floats.
constexpr float kLog2[]{0.693147182F, -1.90465430e-9F};
constexpr float kHalfTurn[]{3.14159274F, -8.74227766e-8F};
constexpr float kHalfTurnsInRadian = 0.318309886F;

/// x less n times the constant.
Value reduced(const Value& x, const Value& n, const float (&constant)[2]) {
  return mul_add(n, Value(-constant[1]), mul_add(n, Value(-constant[0]), x));
}

/// For an angle within a quarter turn. It never rounds to more than 1.
Value small_sine(const Value& angle) {
  const Value square = angle * angle;
  return mul_add(angle * square, polynomial(square, 2.60434581e-6F, -1.98089576e-4F, 8.3330581e-3F, -0.166666597F),
                 angle);
}

Value mended(const Value& y, const Value& x, bool is_cosine) {
  return apply(Opcode::mend_wave, {y, x, x & Value::of_bits(0x7FFF'FFFF)}, is_cosine ? 1 : 0);
}

}  // namespace

/// 2^(n - 1) times 2 e^r, with r within half of log 2. The largest floats have an n of 128, which no exponent holds.
Value exp(Value x) {
  const Value rounder(kRounder + 126);
  x = at_most(at_least(x, Value(-87.5F)), Value(89));
  const Value rounded = mul_add(x, Value(1.44269504F), rounder);
  const Value r = reduced(x, rounded - rounder, kLog2);
  return polynomial(r, 2.76289338e-3F, 1.67375611e-2F, 8.33367884e-2F, 0.333330402F, 0.999999868F, 2.0F, 2.0F) *
         (rounded << 23);
}

/// x is 2^n (1 + r), with 1 + r between the roots of a half and of two.
Value log(const Value& x) {
  constexpr uint32_t kRootOfHalf = 0x3F35'04F3;
  const auto plus = [](const Value& a, uint32_t bits) {
    return apply(Opcode::add_integers, {a, Value::of_bits(bits)});
  };
  const Value shifted = plus(x, -kRootOfHalf);
  const Value n = apply(Opcode::from_integer, {shifted >> 23});
  const Value r = plus(shifted & Value::of_bits(0x7F'FFFF), kRootOfHalf) - Value(1);
  const Value series = polynomial(r, 0.0873491168F, -0.14307642F, 0.149180025F, -0.165704951F, 0.199620679F,
                                  -0.250017554F, 0.333339512F, -0.499999911F);
  const Value of_finite = mul_add(n, Value(kLog2[0]), mul_add(r * r, series, r));
  const Value of_others = select(x == Value(0), Value(-INFINITY), Value(NAN));
  return select(Value(0) < x, select(x < Value(INFINITY), of_finite, x), of_others);
}

Value pow(const Value& base, const Value& exponent) { return approximations::pow(base, exponent); }

/// Each half turn changes the sign.
Value sin(const Value& x) {
  const Value rounded = mul_add(x, Value(kHalfTurnsInRadian), Value(kRounder));
  return mended(small_sine(reduced(x, rounded - Value(kRounder), kHalfTurn)) ^ (rounded << 31), x, false);
}

Value cos(const Value& x) {
  const Value rounded = mul_add(x, Value(kHalfTurnsInRadian), Value(0.5F)) + Value(kRounder);
  const Value half_turns = rounded - Value(kRounder) - Value(0.5F);
  return mended(small_sine(reduced(x, half_turns, kHalfTurn)) ^ (rounded << 31), x, true);
}

Value tanh(const Value& x) { return approximations::tanh(x); }

Value erf(Value x) {
  x = approximations::within(x, 3.95F);
  const Value square = x * x;
  const Value above =
      polynomial(square, 2.02588967e-6F, 2.84688256e-4F, 3.80821293e-3F, 5.28756008e-2F, 0.191551596F, 1.12837911F);
  const Value below =
      polynomial(square, 3.78316399e-5F, 1.17073709e-3F, 1.50551926e-2F, 0.114560142F, 0.503090858F, 1.0F);
  return approximations::within(x * above / below, 1);
}

}  // namespace manyfit::cpu::generated
