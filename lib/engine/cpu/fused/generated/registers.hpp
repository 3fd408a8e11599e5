// Which register holds each value of straight code. When none is free, the value that is needed last goes to memory.
#pragma once

#include <optional>

#include "lib/engine/cpu/fused/generated/assembler.hpp"

namespace manyfit::cpu::generated {

class Registers {
 public:
  /// It uses the first `count`.
  Registers(Assembler& code, int count, size_t values) : code_(code), holders_(count, kNone), values_(values) {}

  // Before any code is written.

  /// Reads come in the order of time.
  void plan_read(int value, int time) { values_[value].reads.push_back(time); }
  void plan_literal(int value, uint32_t bits) { values_[value].literal = bits; }

  /// What is asked for from now on stays in its register, until the next call.
  void begin(int time) { time_ = time; }
  Register holding(int value);
  /// Calls `use` with the value's register if it has one, and else with its address.
  void read(int value, const std::function<void(const Xbyak::Operand&)>& use);
  bool is_in_register(int value) const { return values_[value].in != kNone; }
  /// Whether an instruction may write over it, since this is its last read or its register would only be a copy.
  bool is_expendable(int value) const { return !is_in_register(value) || values_[value].reads.back() == time_; }

  /// For a result. It may be the register of an operand that is read for the last time.
  Register take(int result);
  /// For a result that replaces this operand. It is no other operand's.
  Register take_over(int result, int operand);

 private:
  static constexpr int kNone = -1;

  struct State {
    std::vector<int> reads{};
    int in = kNone;
    int spill = kNone;
    std::optional<uint32_t> literal{};
  };

  int next_read(int value) const;
  Xbyak::Address home_of(int value);
  int vacate(bool spares_operands);
  Register give(int index, int value);

  Assembler& code_;
  std::vector<int> holders_;  ///< by register
  std::vector<State> values_;
  std::vector<int> spills_;  ///< the value that has each place in memory
  int time_ = 0;
};

}  // namespace manyfit::cpu::generated
