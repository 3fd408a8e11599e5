#include "lib/engine/cpu/fused/generated/expression.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace manyfit::cpu::generated {
namespace {

bool is_number(const Value& value, float number) {
  return value.id < 0 && value.bits == std::bit_cast<uint32_t>(number);
}

}  // namespace

Value::Value(float number) : bits(std::bit_cast<uint32_t>(number)) {}

Value Value::of_bits(uint32_t bits) { return Value(std::bit_cast<float>(bits)); }

Value Expression::add(Opcode code, const std::vector<Value>& operands, uint32_t detail) {
  Operation operation{.code = code, .detail = detail};
  std::ranges::transform(operands, operation.operands.begin(), [&](const Value& each) {
    return each.id < 0 ? add(Opcode::literal, {}, each.bits).id : each.id;
  });
  const auto [known, is_new] = known_.try_emplace(operation, operations_.size());
  if (is_new) operations_.push_back(operation);
  Value made;
  made.expression = this;
  made.id = known->second;
  return made;
}

const Comparison* Expression::comparison_behind(const Value& value) const {
  const auto entry = truths_.find(value.id);
  return entry == truths_.end() ? nullptr : &entry->second;
}

Value apply(Opcode code, const std::vector<Value>& operands, uint32_t detail) {
  return std::ranges::max(operands, {}, &Value::expression).expression->add(code, operands, detail);
}

Comparison operator==(const Value& a, const Value& b) {
  const Comparison* known = is_number(b, 0) && a.id >= 0 ? a.expression->comparison_behind(a) : nullptr;
  if (known == nullptr) return {Relation::equal, a, b};
  return {known->relation, known->a, known->b, !known->is_negated};
}

Value select(const Comparison& condition, const Value& yes, const Value& no) {
  const auto& [relation, a, b, is_negated] = condition;
  if (a.id < 0 && b.id < 0) {
    const auto left = std::bit_cast<float>(a.bits);
    const auto right = std::bit_cast<float>(b.bits);
    Value chosen = (relation == Relation::less ? left < right : left == right) != is_negated ? yes : no;
    chosen.expression = std::max({a.expression, b.expression, chosen.expression});
    return chosen;
  }
  const Value chosen =
      apply(Opcode::select, {a, b, is_negated ? no : yes, is_negated ? yes : no}, static_cast<uint32_t>(relation));
  if (is_number(yes, 1) && is_number(no, 0)) chosen.expression->truths_.emplace(chosen.id, condition);
  return chosen;
}

}  // namespace manyfit::cpu::generated
