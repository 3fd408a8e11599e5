// A map as one loop, whose temporaries stay in registers.
#include <algorithm>
#include <cmath>

#include "lib/engine/cpu/fused/generated/expression.hpp"
#include "lib/engine/cpu/fused/generated/registers.hpp"
#include "lib/engine/cpu/fused/generated/writers.hpp"

namespace manyfit::cpu::generated {
namespace {

using Xbyak::Operand;

template <bool kIsCosine>
void mend_waves(const float* x, float* y, int lanes) {
  for (int i = 0; i < lanes; ++i) {
    if (std::abs(x[i]) > kLargeAngle) y[i] = kIsCosine ? std::cos(x[i]) : std::sin(x[i]);
  }
}

/// What a map does to one vector. Its operations that no store needs are left for the writer to skip.
std::vector<Operation> operations_of(const Nest& nest) {
  Expression expression;
  std::map<int, Value> slots;
  const auto read = [&](int slot) {
    if (!slots.contains(slot)) {
      const Access& operand = nest.operands[slot];
      slots[slot] = operand.kind == Access::Kind::literal ? Value::of_bits(operand.offset)
                                                          : expression.add(Opcode::load, {}, slot);
      slots[slot].expression = &expression;
    }
    return slots[slot];
  };
  for (const MapStep& step : nest.steps) {
    const Value a = read(step.a);
    const Value b = read(step.b);
    const Value c = read(step.c);
    with_function(step.function, [&](auto formula) { slots[step.result] = functions::value_of(formula, a, b, c); });
    if (step.result < nest.results) expression.add(Opcode::store, {slots[step.result]}, step.result);
  }
  return expression.operations();
}

class MapWriter {
 public:
  MapWriter(Assembler& code, const Nest& nest) : code_(code), nest_(nest), operations_(operations_of(nest)) {
    is_needed_.resize(operations_.size());
    for (size_t id = operations_.size(); id-- > 0;) {
      is_needed_[id] = is_needed_[id] || operations_[id].code == Opcode::store;
      for (const int operand : operations_[id].operands) {
        if (operand >= 0 && is_needed_[id]) is_needed_[operand] = true;
      }
    }
  }

  void write() {
    const std::span loops = nest_.loops;
    const auto for_each_group = [&](int vectors, const std::function<void()>& body) {
      code_.for_each_group(nest_, vectors, vectors, [&](Group group) {
        group_ = group;
        body();
      });
    };
    if (loops.empty() || (!nest_.has_rows && nest_.lanes > 2 * code_.lanes))
      return code_.repeat(loops, [&] { for_each_group(most_columns(), [&] { write_turns(1); }); });
    for_each_group(2, [&] { code_.repeat(loops.first(loops.size() - 1), [&] { write_innermost(loops.back()); }); });
  }

 private:
  static constexpr int kMostColumns = 4;

  /// How many vectors to work on at once. A long formula waits on its own results unless there are several, and each
  /// needs registers for all the values that are alive together.
  int most_columns() const {
    constexpr int kShortFormula = 12;
    std::vector<int> last_reads(operations_.size());
    for (int id = 0; id < std::ssize(operations_); ++id) {
      for (const int operand : operations_[id].operands) {
        if (operand >= 0 && is_needed_[id] && !is_broadcast(operations_[operand])) last_reads[operand] = id;
      }
    }
    int64_t most_alive = 1;
    for (int id = 0; id < std::ssize(operations_); ++id)
      most_alive =
          std::max(most_alive, std::count_if(last_reads.data(), &last_reads[id], [&](int read) { return read >= id; }));
    return std::ssize(operations_) > kShortFormula && most_alive * kMostColumns <= code_.registers() ? kMostColumns : 2;
  }

  /// A sum along this loop has registers of its own while that runs. Without any, several turns go side by side.
  void write_innermost(const Loop& loop) {
    const size_t most_sums = code_.registers() / 6;
    sums_.clear();
    for (int slot = 0; slot < nest_.results && sums_.size() < most_sums; ++slot) {
      if (loop.strides[nest_.operands[slot].pointer] == 0) sums_.push_back(slot);
    }
    const auto for_each_sum = [&](const auto& use) {
      for (const int slot : sums_) {
        for (int v = 0; v < group_.vectors; ++v) use(*sum_register(slot, v), code_.ptr[address_of(slot, v)]);
      }
    };
    innermost_ = &loop;
    for_each_sum([&](const Register& sum, const Xbyak::Address& home) { code_.vmovups(sum, home); });
    code_.in_pieces(loop, sums_.empty() ? most_columns() / group_.vectors : 1, [&](int turns) { write_turns(turns); });
    for_each_sum([&](const Register& sum, const Xbyak::Address& home) { code_.vmovups(home, sum); });
  }

  std::optional<Register> sum_register(int slot, int v) const {
    const auto index = static_cast<int>(std::ranges::find(sums_, slot) - sums_.begin());
    if (index == std::ssize(sums_)) return std::nullopt;
    return code_.vector(code_.registers() - 1 - 2 * index - v);
  }

  /// Vector v is one of the group's, in one of the turns that go side by side.
  Xbyak::RegExp address_of(int slot, int v) const {
    const Access& operand = nest_.operands[slot];
    return code_.at(nest_, operand, v % group_.vectors, v / group_.vectors * stride_of(operand));
  }
  int64_t stride_of(const Access& operand) const {
    return innermost_ != nullptr ? innermost_->strides[operand.pointer] : 0;
  }
  int lanes_of(int v) const { return code_.lanes_of(group_, v % group_.vectors); }

  bool is_broadcast(const Operation& operation) const {
    return operation.code == Opcode::literal ||
           (operation.code == Opcode::load && nest_.operands[operation.detail].kind == Access::Kind::broadcast);
  }
  /// An operation has a value for each vector, unless an earlier vector's serves.
  int value_of(int id, int v) const {
    if (id < 0) return id;
    const Operation& operation = operations_[id];
    if (!is_broadcast(operation)) return kMostColumns * id + v;
    const bool moves = operation.code == Opcode::load && stride_of(nest_.operands[operation.detail]) != 0;
    return kMostColumns * id + (moves ? v - v % group_.vectors : 0);
  }

  void write_turns(int turns) {
    const auto for_each_operation = [&](const auto& use) {
      for (int id = 0; id < std::ssize(operations_); ++id) {
        for (int v = 0; is_needed_[id] && v < turns * group_.vectors; ++v) {
          Operation own = operations_[id];
          for (int& operand : own.operands) operand = value_of(operand, v);
          if (value_of(id, v) % kMostColumns == v) use(own, value_of(id, v), v);
        }
      }
    };
    Registers registers(code_, code_.registers() - 2 * static_cast<int>(sums_.size()),
                        kMostColumns * operations_.size());
    for_each_operation([&](const Operation& operation, int value, int /*v*/) {
      if (operation.code == Opcode::literal) registers.plan_literal(value, operation.detail);
      for (const int operand : operation.operands) {
        if (operand >= 0) registers.plan_read(operand, value);
      }
    });
    for_each_operation([&](const Operation& operation, int value, int v) {
      registers.begin(value);
      // A processor loads fewer vectors than it multiplies, so all columns share one load of a literal.
      for (const int operand : operation.operands) {
        if (operand >= 0 && v + 1 < turns * group_.vectors) registers.holding(operand);
      }
      switch (operation.code) {
        case Opcode::literal: return;
        case Opcode::load: return write_load(operation, registers.take(value), v);
        case Opcode::store: return write_store(operation, registers.holding(operation.operands[0]), v);
        case Opcode::mul_add: return write_mul_add(registers, operation, value);
        case Opcode::select: return write_select(registers, operation, value);
        case Opcode::mend_wave: return write_mending(registers, operation, value);
        default: return write_plain(registers, operation, value);
      }
    });
  }

  void write_load(const Operation& operation, const Register& to, int v) {
    const auto slot = static_cast<int>(operation.detail);
    if (const auto sum = sum_register(slot, v)) return code_.vmovaps(to, *sum);
    is_broadcast(operation) ? code_.vbroadcastss(to, code_.ptr[address_of(slot, v)])
                            : code_.load(to, address_of(slot, v), lanes_of(v));
  }

  void write_store(const Operation& operation, const Register& from, int v) {
    const auto slot = static_cast<int>(operation.detail);
    const auto sum = sum_register(slot, v);
    sum ? code_.vmovaps(*sum, from) : code_.store(address_of(slot, v), from, lanes_of(v));
  }

  /// Only the last operand may be in memory.
  void write_plain(Registers& registers, const Operation& operation, int value) {
    int first = operation.operands[0];
    int last = operation.operands[1] < 0 ? first : operation.operands[1];
    const bool commutes = operation.code == Opcode::add || operation.code == Opcode::multiply;
    if (commutes && !registers.is_in_register(first)) std::swap(first, last);
    const Register a = registers.holding(first);
    const Register y = registers.take(value);
    registers.read(last, [&](const Operand& b) { write_instruction(operation, y, a, b); });
  }

  void write_instruction(const Operation& operation, const Register& y, const Register& a, const Operand& b) {
    constexpr uint8_t kDownQuietly = 9;
    const auto count = static_cast<uint8_t>(operation.detail);
    switch (operation.code) {
      case Opcode::add: return code_.vaddps(y, a, b);
      case Opcode::subtract: return code_.vsubps(y, a, b);
      case Opcode::multiply: return code_.vmulps(y, a, b);
      case Opcode::divide: return code_.vdivps(y, a, b);
      case Opcode::maximum: return code_.vmaxps(y, a, b);
      case Opcode::minimum: return code_.vminps(y, a, b);
      case Opcode::sqrt: return code_.vsqrtps(y, a);
      case Opcode::floor:
        return code_.has_avx512() ? code_.vrndscaleps(y, a, kDownQuietly) : code_.vroundps(y, a, kDownQuietly);
      case Opcode::bit_and: return code_.vandps(y, a, b);
      case Opcode::bit_xor: return code_.vxorps(y, a, b);
      case Opcode::add_integers: return code_.vpaddd(y, a, b);
      case Opcode::shift_left: return code_.vpslld(y, a, count);
      case Opcode::shift_right: return code_.vpsrad(y, a, count);
      default: return code_.vcvtdq2ps(y, a);
    }
  }

  /// Each of its three forms writes over one operand.
  void write_mul_add(Registers& registers, const Operation& operation, int value) {
    auto [a, b, c, unused] = operation.operands;
    const auto merit = [&](int operand) {
      return registers.is_expendable(operand) ? (registers.is_in_register(operand) ? 2 : 1) : 0;
    };
    if (merit(b) > merit(a)) std::swap(a, b);
    if (merit(c) > merit(a)) {
      if (!registers.is_in_register(a)) std::swap(a, b);
      const Register factor = registers.holding(a);
      const Register y = registers.take_over(value, c);
      return registers.read(b, [&](const Operand& other) { code_.vfmadd231ps(y, factor, other); });
    }
    const bool reads_factor = !registers.is_in_register(b) && registers.is_in_register(c);
    const Register held = registers.holding(reads_factor ? c : b);
    const Register y = registers.take_over(value, a);
    registers.read(reads_factor ? b : c, [&](const Operand& other) {
      reads_factor ? code_.vfmadd132ps(y, held, other) : code_.vfmadd213ps(y, held, other);
    });
  }

  void compare(const Register& a, const Operand& b, Relation relation) {
    const auto predicate = static_cast<uint8_t>(relation);
    code_.has_avx512() ? code_.vcmpps(code_.k1, a, b, predicate) : code_.vcmpps(code_.mask(), a, b, predicate);
  }

  void write_select(Registers& registers, const Operation& operation, int value) {
    const Register a = registers.holding(operation.operands[0]);
    registers.read(operation.operands[1], [&](const Operand& b) { compare(a, b, Relation(operation.detail)); });
    const Register no = registers.holding(operation.operands[3]);
    const Register y = registers.take(value);
    registers.read(operation.operands[2], [&](const Operand& yes) {
      code_.has_avx512() ? code_.vblendmps(y | code_.k1, no, yes) : code_.vblendvps(y, no, yes, code_.mask());
    });
  }

  void write_mending(Registers& registers, const Operation& operation, int value) {
    constexpr auto kGreater = Relation{0x1E};
    const Register x = registers.holding(operation.operands[1]);
    const Register size = registers.holding(operation.operands[2]);
    const Register y = registers.take_over(value, operation.operands[0]);
    compare(size, code_.literal(Value(kLargeAngle).bits), kGreater);
    code_.has_avx512() ? code_.kortestw(code_.k1, code_.k1) : code_.vtestps(code_.mask(), code_.mask());
    Xbyak::Label is_right;
    code_.jz(is_right);
    code_.call_out(operation.detail == 1 ? mend_waves<true> : mend_waves<false>, x, y);
    code_.L(is_right);
  }

  Assembler& code_;
  const Nest& nest_;
  std::vector<Operation> operations_;
  std::vector<bool> is_needed_;
  Group group_{};
  const Loop* innermost_ = nullptr;
  std::vector<int> sums_;  ///< the results that are in registers
};

}  // namespace

void write_map(Assembler& code, const Nest& nest) { MapWriter(code, nest).write(); }

}  // namespace manyfit::cpu::generated
