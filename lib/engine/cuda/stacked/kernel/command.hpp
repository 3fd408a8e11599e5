// What the stacked engine's kernel executes. A command is a nest of loops, as an instruction is, but with all that
// depends only on shapes worked out by the host.
//
// All members' tensors have room for the plan's rows. Past a member's own rows every command writes zeros, so that one
// matrix product serves them all.
#pragma once

#include <cstdint>

#include "lib/program/instruction.hpp"

namespace manyfit::cuda::stacked {

using program::kMaxRank;

constexpr int kThreads = 128;
/// A thread takes so many elements of a map at once.
constexpr int kQuad = 4;
/// So many elements keep a block busy for one trip to memory.
constexpr int kRound = kQuad * kThreads;
/// The most entries of a table that one thread of a scatter adds up.
constexpr int kBins = 64;
/// Each task's workspace has, after the facts, how many of the pass's rows are its own.
constexpr int kOwnRows = 8;

/// Divides a number below 2^31 by a multiplication and a shift, as in Granlund and Montgomery 1994.
struct Divisor {
  uint32_t value = 1;
  uint32_t multiplier = 1;
  uint32_t shift = 0;

  static Divisor of(uint32_t value) {
    uint32_t shift = 0;
    while ((uint64_t{1} << shift) < value) ++shift;
    return {value, static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1), shift};
  }
  MANYFIT_INLINE uint32_t divide(uint32_t number) const {
    return (static_cast<uint32_t>(uint64_t{number} * multiplier >> 32) + number) >> shift;
  }
};

/// Loops whose turns are numbered, the innermost first. One of them may be cut in pieces, of which a nest covers one.
struct alignas(16) Nest {
  int32_t rank = 0;
  uint32_t turns = 1;
  uint32_t rows = 0;  ///< a bit for each loop over the rows
  int32_t cut = -1;
  int32_t piece = 0;
  int32_t whole = 0;  ///< the extent of the loop that is cut

  /// Along the innermost loop a turn has several elements. Turns begin `pace` apart, and elements lie `spacing` apart.
  int32_t pace = 1;
  int32_t spacing = 1;
  Divisor counts[kMaxRank]{};  ///< of each loop's turns
  int32_t innermost = 1;       ///< that loop's extent
};

struct alignas(16) Strides {
  int32_t along[kMaxRank]{};
};

struct Operand {
  Strides strides;
  int64_t offset = 0;
  program::Space space{};
  bool in_quads = false;  ///< whether each turn's elements are neighbours, on 16 bytes
};

/// Each is given with its results = operands.
enum class Kind : uint8_t {
  start,    ///< the facts and the own rows = the task's. If it adds, it adds those rows' weight to the loss's.
  load,     ///< y = some columns of a port
  store,    ///< a port = x
  report,   ///< the task's loss, or a record, += all of x
  arange,   ///< y = each element's place in the batch
  random,   ///< y = the stream's draw for that place
  map,      ///< results = steps(operands)
  gather,   ///< y = table, indices
  sum,      ///< y = x
  max,      ///< y = x
  product,  ///< y = a, b
  scatter   ///< some entries of a table = values, indices. A fourth operand's offset is the first of those entries.
};

/// The threads that share one result of a sum, each with some of its terms. Shapes alone decide them, and so the order.
struct Helpers {
  int32_t count = 1;            ///< a power of two
  bool are_neighbours = false;  ///< otherwise neighbouring threads have neighbouring results
};

/// A program's step in one word, so that one load fetches it.
struct PackedStep {
  uint32_t function : 8;
  uint32_t result : 6;
  uint32_t first : 6;
  uint32_t second : 6;
  uint32_t third : 6;
};

struct Command {
  Kind kind{};
  bool adds = false;         ///< to what the result holds
  bool accumulates = false;  ///< the same, in all passes but the first
  int32_t results = 0;
  int32_t operands = 0;  ///< with the results
  Nest kept{};           ///< the loops along which the results move. Blocks have pieces of the outermost.
  Operand operand[program::kPlainMap.operands]{};

  // Each of the rest serves some kinds only.

  Nest summed{};  ///< if one of these is cut, the outermost kept loop goes through its pieces
  Strides summed_strides[2]{};
  Helpers helpers{};

  int32_t steps = 0;
  PackedStep step[program::kPlainMap.steps]{};

  int32_t entries = 0;
  int32_t entry_stride = 0;
  bool entries_are_rows = false;

  program::Port port{};
  int32_t column = 0;
  uint32_t stream = 0;
};

}  // namespace manyfit::cuda::stacked
