// An instruction as a routine sees it: pointers that move by known strides, in loops of known length.
#pragma once

#include <compare>
#include <optional>
#include <vector>

#include "lib/core/vectors.hpp"
#include "lib/program/program.hpp"

namespace manyfit::cpu::generated {

/// By pointer, in floats.
using Strides = std::vector<int64_t>;

struct Loop {
  int64_t turns = 1;
  Strides strides{};

  /// A loop of `count` turns, each of which goes as far as so many of these.
  Loop by(int64_t many, int64_t count) const {
    return {count, collect<int64_t>(strides, [&](int64_t stride) { return stride * many; })};
  }
  auto operator<=>(const Loop&) const = default;
};

/// How a routine reaches an operand.
struct Access {
  enum class Kind : uint8_t {
    vectors,    ///< neighbours in memory are neighbours in the lanes
    broadcast,  ///< one number serves all lanes
    literal     ///< a constant, whose bits are `offset`
  };

  Kind kind;
  int pointer = 0;
  int64_t offset = 0;

  auto operator<=>(const Access&) const = default;
};

/// A program::Step that can be compared.
struct MapStep {
  Function function;
  int result, a, b, c;

  auto operator<=>(const MapStep&) const = default;
};

/// It holds no address, so the instructions of a sequence's steps have equal ones, and share their code.
struct Nest {
  program::Kernel kernel;
  int results = 1;
  bool adds = false;
  std::vector<Access> operands{};
  std::vector<MapStep> steps{};

  int64_t lanes = 1;
  bool has_rows = false;      ///< in the lanes, which then fill whole vectors
  Strides panel{};            ///< from one pair of vectors to the next
  std::vector<Loop> loops{};  ///< the others, from the outermost

  auto operator<=>(const Nest&) const = default;
};

struct Start {
  program::Space space;
  int64_t offset;
};

struct Call {
  Nest nest;
  std::vector<Start> starts{};  ///< by pointer
};

constexpr size_t kMaxPointers = 12;

/// A product's operands, each with the pointer of its own number. The left factor is the one that is broadcast.
enum ProductOperand : uint8_t { result, left, right, addend };

/// For a chunk of `rows`, on vectors of `lanes`. There is none for what the compiled kernels do as well, nor if some
/// operand would have to be gathered lane by lane.
std::optional<Call> call_for(const Program& program, const program::Instruction& instruction, int rows, int lanes);

}  // namespace manyfit::cpu::generated
