#include "lib/engine/cpu/fused/generated/assembler.hpp"

#include <algorithm>

namespace manyfit::cpu::generated {
namespace {

using Xbyak::Operand;
using Xbyak::Reg64;

/// rax counts turns, rsi has the scratch memory, and rdi is free once the pointers are aimed.
constexpr int kPointerRegisters[kMaxPointers]{Operand::RDX, Operand::RCX, Operand::R8,  Operand::R9,
                                              Operand::R10, Operand::R11, Operand::RBX, Operand::RBP,
                                              Operand::R12, Operand::R13, Operand::R14, Operand::R15};
/// Those after so many are the caller's, and must be restored.
constexpr size_t kFreePointers = 6;

Reg64 register_of(size_t pointer) { return Reg64(kPointerRegisters[pointer]); }

}  // namespace

Assembler::Assembler(int vector_lanes) : CodeGenerator(1 << 14, Xbyak::AutoGrow), lanes(vector_lanes) {
  setDefaultJmpNEAR(true);
}

void Assembler::write_routine(const Call& call, const std::function<void()>& write_body) {
  const size_t pointers = call.starts.size();
  for (size_t pointer = 0; pointer < pointers; ++pointer) {
    if (pointer >= kFreePointers) push(register_of(pointer));
    mov(register_of(pointer), call.starts[pointer].offset * sizeof(float));
    add(register_of(pointer), ptr[rdi + static_cast<size_t>(call.starts[pointer].space) * sizeof(float*)]);
  }
  const auto [body, is_new] = bodies_.try_emplace(call.nest);
  if (!is_new) return jmp(body->second);
  L(body->second);
  ahead_.assign(pointers, 0);
  write_body();
  for (size_t pointer = pointers; pointer-- > kFreePointers;) pop(register_of(pointer));
  ret();
}

bool Assembler::finish() {
  write_call_out();
  align(64);
  for (auto& [vector, label] : pool_) {
    L(label);
    for (const uint32_t bits : vector) dd(bits);
  }
  try {
    readyRE();
  } catch (const Xbyak::Error&) {
    return false;
  }
  return true;
}

void Assembler::repeat(const Loop& loop, const std::function<void()>& body) {
  if (loop.turns <= 1) return loop.turns == 1 ? body() : void();
  if (depth_++ > 0) push(rax);
  mov(eax, loop.turns);
  const Strides before = ahead_;
  Xbyak::Label again;
  L(again);
  body();
  for (size_t pointer = 0; pointer < ahead_.size(); ++pointer) {
    const int64_t way = ahead_[pointer] - before[pointer] + loop.strides[pointer];
    if (way != 0) add(register_of(pointer), static_cast<uint32_t>(way * sizeof(float)));
    ahead_[pointer] = before[pointer] - loop.turns * loop.strides[pointer];
  }
  dec(eax);
  jnz(again);
  if (--depth_ > 0) pop(rax);
}

void Assembler::repeat(std::span<const Loop> loops, const std::function<void()>& body) {
  loops.empty() ? body() : repeat(loops[0], [&] { repeat(loops.subspan(1), body); });
}

void Assembler::after(int64_t turns, const Loop& loop, const std::function<void()>& body) {
  const auto move = [&](int64_t times) {
    for (size_t pointer = 0; pointer < ahead_.size(); ++pointer) ahead_[pointer] += times * loop.strides[pointer];
  };
  move(turns);
  body();
  move(-turns);
}

void Assembler::in_pieces(const Loop& loop, int largest, const std::function<void(int)>& body) {
  const int64_t count = (loop.turns + largest - 1) / largest;
  const auto size = static_cast<int>(loop.turns / count);
  const int64_t larger = loop.turns % count;
  repeat(loop.by(size + 1, larger), [&] { body(size + 1); });
  after(larger * (size + 1), loop, [&] { repeat(loop.by(size, count - larger), [&] { body(size); }); });
}

void Assembler::for_each_group(const Nest& nest, int vectors, int last, const std::function<void(Group)>& body) {
  const int64_t group = int64_t{vectors} * lanes;
  const bool lengthens_last =
      nest.lanes > group && nest.lanes % group > 0 && nest.lanes % group + group <= last * lanes;
  const Loop whole = Loop{.strides = nest.panel}.by(vectors / 2, nest.lanes / group - (lengthens_last ? 1 : 0));
  repeat(whole, [&] { body({vectors, lanes}); });
  if (const auto rest = static_cast<int>(nest.lanes - whole.turns * group); rest > 0)
    after(whole.turns, whole, [&] { body({(rest + lanes - 1) / lanes, (rest - 1) % lanes + 1}); });
}

Xbyak::RegExp Assembler::at(int pointer, int64_t floats) const {
  return register_of(pointer) + static_cast<size_t>(ahead_[pointer] + floats) * sizeof(float);
}

Xbyak::RegExp Assembler::at(const Nest& nest, const Access& operand, int index, int64_t floats) const {
  if (operand.kind == Access::Kind::vectors) floats += index / 2 * nest.panel[operand.pointer] + index % 2 * lanes;
  return at(operand.pointer, operand.offset + floats);
}

Xbyak::Address Assembler::pooled(const std::vector<uint32_t>& vector) { return ptr[rip + pool_[vector]]; }

Xbyak::Address Assembler::literal(uint32_t bits) { return pooled(std::vector(lanes, bits)); }

void Assembler::mask_first(int count) {
  if (has_avx512()) return kmovw(k7, literal((1U << count) - 1));
  std::vector<uint32_t> chosen(lanes);
  std::fill_n(chosen.begin(), count, ~0U);
  vmovups(mask(), pooled(chosen));
}

void Assembler::load(const Register& to, const Xbyak::RegExp& from, int count) {
  if (count == lanes) return vmovups(to, ptr[from]);
  if (count == 1) return vmovss(Xbyak::Xmm(to.getIdx()), ptr[from]);
  mask_first(count);
  has_avx512() ? vmovups(to | k7 | T_z, ptr[from]) : vmaskmovps(to, mask(), ptr[from]);
}

void Assembler::store(const Xbyak::RegExp& to, const Register& from, int count) {
  if (count == lanes) return vmovups(ptr[to], from);
  if (count == 1) return vmovss(ptr[to], Xbyak::Xmm(from.getIdx()));
  mask_first(count);
  has_avx512() ? vmovups(ptr[to] | k7, from) : vmaskmovps(ptr[to], mask(), from);
}

void Assembler::call_out(Mender mend, const Register& x, const Register& y) {
  vmovups(spilled(-kFirstSpill), x);
  vmovups(spilled(1 - kFirstSpill), y);
  mov(rdi, reinterpret_cast<size_t>(mend));
  call(call_out_);
  vmovups(y, spilled(1 - kFirstSpill));
}

void Assembler::write_call_out() {
  const Reg64 kept[]{rax, rcx, rdx, rsi, r8, r9, r10, r11, rbp};
  L(call_out_);
  for (int i = 0; i < registers(); ++i) vmovups(spilled(-1 - i), vector(i));
  vzeroupper();
  for (const Reg64& each : kept) push(each);
  mov(rbp, rsp);
  and_(rsp, -16);
  mov(rax, rdi);
  lea(rdi, spilled(-kFirstSpill));
  lea(rsi, spilled(1 - kFirstSpill));
  mov(edx, lanes);
  call(rax);
  mov(rsp, rbp);
  for (size_t i = std::size(kept); i-- > 0;) pop(kept[i]);
  for (int i = 0; i < registers(); ++i) vmovups(vector(i), spilled(-1 - i));
  ret();
}

}  // namespace manyfit::cpu::generated
