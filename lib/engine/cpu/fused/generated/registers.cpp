#include "lib/engine/cpu/fused/generated/registers.hpp"

#include <algorithm>
#include <climits>

namespace manyfit::cpu::generated {

int Registers::next_read(int value) const {
  if (value == kNone) return INT_MAX;
  const std::vector<int>& reads = values_[value].reads;
  const auto next = std::ranges::lower_bound(reads, time_);
  return next == reads.end() ? INT_MAX : *next;
}

Xbyak::Address Registers::home_of(int value) {
  State& state = values_[value];
  if (state.literal) return code_.literal(*state.literal);
  if (state.spill == kNone) {
    const auto unused = std::ranges::find(spills_, INT_MAX, [&](int holder) { return next_read(holder); });
    state.spill = static_cast<int>(unused - spills_.begin());
    (unused == spills_.end() ? spills_.emplace_back() : *unused) = value;
  }
  return code_.spilled(state.spill);
}

int Registers::vacate(bool spares_operands) {
  const auto distance = [&](int holder) {
    return !spares_operands && holder != kNone && next_read(holder) == time_ && is_expendable(holder)
               ? INT_MAX
               : next_read(holder);
  };
  const auto farthest = std::ranges::max_element(holders_, {}, distance);
  const auto index = static_cast<int>(farthest - holders_.begin());
  if (distance(*farthest) < INT_MAX && !values_[*farthest].literal && values_[*farthest].spill == kNone)
    code_.vmovups(home_of(*farthest), code_.vector(index));
  // An operand that dies here is still to be read from its register.
  if (distance(*farthest) < INT_MAX) values_[*farthest].in = kNone;
  return index;
}

Register Registers::give(int index, int value) {
  holders_[index] = value;
  values_[value].in = index;
  return code_.vector(index);
}

Register Registers::holding(int value) {
  if (!is_in_register(value)) {
    const Register own = give(vacate(true), value);
    code_.vmovups(own, home_of(value));
  }
  return code_.vector(values_[value].in);
}

void Registers::read(int value, const std::function<void(const Xbyak::Operand&)>& use) {
  is_in_register(value) ? use(holding(value)) : use(home_of(value));
}

Register Registers::take(int result) { return give(vacate(false), result); }

Register Registers::take_over(int result, int operand) {
  if (is_in_register(operand) && is_expendable(operand)) return give(values_[operand].in, result);
  const Register own = give(vacate(true), result);
  read(operand, [&](const Xbyak::Operand& from) { code_.vmovups(own, from); });
  return own;
}

}  // namespace manyfit::cpu::generated
