// Xbyak, with what all routines need: loops over pointers, and vectors of either width.
#pragma once

#include <functional>
#include <map>
#include <span>

#include <xbyak/xbyak.h>

#include "lib/engine/cpu/fused/generated/nest.hpp"

namespace manyfit::cpu::generated {

using Register = Xbyak::Xmm;  ///< of any width

/// Some neighbouring vectors of a nest's lanes.
struct Group {
  int vectors;
  int last_lanes;  ///< that are real in the last of them
};

class Assembler : public Xbyak::CodeGenerator {
 public:
  /// For AVX2 with 8 lanes, and for AVX-512 with 16.
  explicit Assembler(int vector_lanes);

  const int lanes;
  bool has_avx512() const { return lanes == 16; }
  /// How many a routine may keep its values in.
  int registers() const { return has_avx512() ? 32 : 15; }
  Register vector(int index) const { return has_avx512() ? Register(Xbyak::Zmm(index)) : Register(Xbyak::Ymm(index)); }
  /// AVX2 keeps its masks in one more.
  Register mask() const { return vector(registers()); }

  /// Writes a routine's entry, which aims the pointers. `write_body` is called unless the nest has its code already.
  void write_routine(const Call& call, const std::function<void()>& write_body);
  /// Makes the code executable, and no longer writable. False if the system forbids that.
  bool finish();

  // Each of these leaves the pointers where it found them, as far as `at` can tell.

  void repeat(const Loop& loop, const std::function<void()>& body);
  void repeat(std::span<const Loop> loops, const std::function<void()>& body);
  /// Writes `body` as if the loop had taken so many turns.
  void after(int64_t turns, const Loop& loop, const std::function<void()>& body);
  /// Cuts a loop into pieces, and gives `body` their turns. Those differ by one at most: a small last piece would wait
  /// on its own few results.
  void in_pieces(const Loop& loop, int largest, const std::function<void(int)>& body);
  /// Covers the lanes with groups of an even number of vectors, and a last one of up to `last`.
  void for_each_group(const Nest& nest, int vectors, int last, const std::function<void(Group)>& body);

  Xbyak::RegExp at(int pointer, int64_t floats) const;
  /// Of one of a group's vectors.
  Xbyak::RegExp at(const Nest& nest, const Access& operand, int index, int64_t floats = 0) const;
  /// With these bits in every lane.
  Xbyak::Address literal(uint32_t bits);
  /// A vector's room in the scratch memory.
  Xbyak::Address spilled(int index) const { return ptr[rsi + (kFirstSpill + index) * lanes * sizeof(float)]; }

  /// Of the first `count` lanes. The others are read as zeros, and their memory is not touched.
  void load(const Register& to, const Xbyak::RegExp& from, int count);
  void store(const Xbyak::RegExp& to, const Register& from, int count);
  int lanes_of(Group group, int index) const { return index + 1 < group.vectors ? lanes : group.last_lanes; }

  /// Calls a function of C++ on copies of x and y, and takes y back. All other registers are kept.
  using Mender = void (*)(const float* x, float* y, int lanes);
  void call_out(Mender mend, const Register& x, const Register& y);

 private:
  /// The scratch memory begins with `call_out`'s two vectors, and all registers.
  static constexpr int kFirstSpill = 2 + 32;

  Xbyak::Address pooled(const std::vector<uint32_t>& vector);
  void mask_first(int count);
  void write_call_out();

  Strides ahead_;  ///< how far each pointer should be past where its register is
  int depth_ = 0;  ///< of loops, which all count in one register
  std::map<Nest, Xbyak::Label> bodies_;
  std::map<std::vector<uint32_t>, Xbyak::Label> pool_;
  Xbyak::Label call_out_;
};

}  // namespace manyfit::cpu::generated
