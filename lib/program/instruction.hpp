// What engines execute. All of it is plain data, so that it can go to a GPU or to another instruction set's kernels.
//
// An instruction is a nest of loops. Each of its operands moves by a stride along each loop, so that broadcasting,
// transposing and slicing cost nothing, and a result with a stride of zero is reduced along that loop.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/graph/functions.hpp"
#include "lib/graph/limits.hpp"

namespace manyfit::program {

using graph::kMaxRank;
/// As an extent: the rows of the chunk at hand.
constexpr int64_t kChunkRows = -1;

enum class Space : uint8_t {
  workspace,  ///< it begins with the facts, by graph::Fact
  weights,
  gradient,  ///< of the parameters from Program::first_gradient on
  constants,
  lanes  ///< in the workspace too, with a line for each of a row's values and the rows in the vector lanes
};
constexpr int kFlatSpaces = 4;
/// In floats: a cache line, and the widest vector. So much may be read past the end of the constants.
constexpr int64_t kLine = 16;

struct Operand {
  Space space;
  int buffer = -1;     ///< in the workspace; it only names it
  int64_t offset = 0;  ///< of its first number or, in lanes, of its buffer
  // In lanes, strides count lines, and the one along the rows means nothing.
  int64_t first_line = 0;
  int64_t lines = 0;  ///< of its buffer
  int64_t strides[kMaxRank]{};
};

/// One function of a `map`. Its slots are the instruction's operands, and after those its temporaries.
struct Step {
  Function function;
  uint8_t result;
  uint8_t operands[3];
};

/// The most that one map has.
struct MapLimits {
  int operands, temporaries, steps;
};
/// A GPU's command holds a whole map.
constexpr MapLimits kPlainMap{16, 16, 32};
constexpr MapLimits kMapInLanes{48, 64, 128};

/// Each is given with its results = operands.
enum class Kernel : uint8_t {
  load,     ///< y = some columns of a Port
  store,    ///< a Port = x
  report,   ///< the batch's loss, or a record, += all of x
  arange,   ///< y = each element's place in the batch
  random,   ///< y = the stream's draw for that place
  map,      ///< results = steps(operands). In lanes, a step may add to a result that stays along some loops.
  reduce,   ///< y = x, combined by `function`
  product,  ///< y = the sum of a * b. In lanes, a further operand may be added to it.
  gather,   ///< y = table, indices
  scatter,  ///< table += values, indices

  // Only a program in lanes has these. Their operands are whole buffers. The last two work in place, on a copy of x if
  // the result lies elsewhere.
  layer,       ///< y, and any slopes = x
  layer_back,  ///< dx = x, dy, and any slopes of x. It hands its parameters' gradient to the optimizer.
  loss         ///< the gradient = x, y. It reports the loss.
};

/// The matrices [rows, columns] through which a batch comes and goes.
enum class Port : uint8_t { x, y, output_gradient, output, input_gradient };
constexpr int kPorts = 5;

/// Where a layer's backward pass finds the slope of its activation. With dropout it is always stored.
enum class Slopes : uint8_t { none, in_values, stored };

struct Instruction {
  Kernel kernel;
  int results = 1;  ///< which are the first of its operands
  int operands = 0;
  int first_operand = 0;

  /// The rows come first among its loops. With exactly one such loop, a program in lanes has it there.
  int rank = 0;
  int64_t extents[kMaxRank]{};
  /// Whether it reduces along the rows, so that a further chunk must combine with the result so far.
  bool accumulates = false;

  // Each of the rest serves some kernels only.

  int steps = 0;  ///< map
  int first_step = 0;
  Function function{};  ///< reduce: add or maximum
  Port port{};          ///< load, store
  int64_t column = 0;   ///< load; report: 0 for the loss, or a record's number from 1
  uint32_t stream = 0;  ///< random

  /// product: the longest loops along which only a varies, only b varies, and the sum runs; -1 for none. In lanes the
  /// rows are none of these, and b is in lanes.
  int m = -1, n = -1, k = -1;
  bool adds = false;  ///< product: to what y holds. In lanes, several of its turns may then reach one element.

  int64_t entries = 0;  ///< gather, scatter: of the table, which may be kChunkRows
  int64_t entry_stride = 0;

  int layer = -1;            ///< layer, layer_back: in Program::layers
  int feeder = -1;           ///< layer_back: the layer whose slopes it applies to dx
  bool passes_back = false;  ///< layer_back: whether dx is wanted
  Slopes slopes{};           ///< of the layer's result, or of the feeder's

  MANYFIT_INLINE bool adds_to_result(bool follows_chunk) const { return adds || (accumulates && follows_chunk); }
  MANYFIT_INLINE bool has_one_row_loop() const {
    return rank > 0 && extents[0] == kChunkRows && (rank == 1 || extents[1] != kChunkRows);
  }
};

/// An instruction's loops, for a chunk of known size.
struct Loops {
  int rank;
  int64_t extents[kMaxRank];

  MANYFIT_INLINE Loops(const Instruction& of, int64_t rows) : rank(of.rank), extents() {
    for (int axis = 0; axis < rank; ++axis) extents[axis] = of.extents[axis] == kChunkRows ? rows : of.extents[axis];
  }

  /// Takes a loop out of the nest, for the caller to run, and returns its extent. -1 stands for a loop of one turn.
  MANYFIT_INLINE int64_t take(int axis) {
    if (axis < 0) return 1;
    const int64_t extent = extents[axis];
    extents[axis] = 1;
    return extent;
  }

  /// Takes out those along which `result` does not move, as a nest of their own.
  MANYFIT_INLINE Loops take_reduced(const int64_t* result_strides) {
    Loops reduced = *this;
    for (int axis = 0; axis < rank; ++axis) (result_strides[axis] == 0 ? extents : reduced.extents)[axis] = 1;
    return reduced;
  }

  MANYFIT_INLINE int64_t turns() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= extents[axis];
    return count;
  }
};

/// A place in a nest of loops: for (Position at(loops); at; ++at).
class Position {
 public:
  MANYFIT_INLINE explicit Position(const Loops& loops) : loops_(loops) {}

  MANYFIT_INLINE explicit operator bool() const { return !done_; }
  MANYFIT_INLINE void operator++() {
    int axis = loops_.rank - 1;
    for (; axis >= 0 && ++index_[axis] == loops_.extents[axis]; --axis) index_[axis] = 0;
    done_ = axis < 0;
  }
  MANYFIT_INLINE int64_t operator[](int axis) const { return index_[axis]; }

  /// How far an operand with these strides has moved.
  MANYFIT_INLINE int64_t offset(const int64_t* strides) const {
    int64_t sum = 0;
    for (int axis = 0; axis < loops_.rank; ++axis) sum += index_[axis] * strides[axis];
    return sum;
  }

 private:
  const Loops& loops_;
  int64_t index_[kMaxRank]{};
  bool done_ = false;
};

MANYFIT_INLINE int64_t stride_along(const int64_t* strides, int axis) { return axis < 0 ? 0 : strides[axis]; }

}  // namespace manyfit::program
