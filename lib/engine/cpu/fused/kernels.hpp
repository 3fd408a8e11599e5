// The border between the fused engine and its kernels, which are compiled once for each instruction set.
// Only plain data crosses it: a container or a oneTBB template used on both sides could be linked from the wrong one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/engine/member.hpp"
#include "lib/math/loss.hpp"
#include "lib/program/instruction.hpp"
#include "lib/program/layer_kernel.hpp"

namespace manyfit::cpu {

/// In floats, from one panel of a buffer in lanes to the next. A panel has two vectors for each line, and room for
/// whole squares. It is never a power of two, which would put every panel in the same cache sets.
MANYFIT_INLINE int64_t panel_stride(int64_t lines, int lanes) {
  return ((lines + lanes - 1) / lanes * lanes + 3) * 2 * lanes;
}

/// Generated code for one instruction. `scratch` is as a compiled kernel's.
using Routine = void (*)(float* const* spaces, float* scratch);
class Routines;

/// A Program, without its containers.
struct Code {
  const program::Instruction* instructions;
  size_t chunk_begin, chunk_end, end;
  const program::Operand* operands;
  const program::Step* steps;
  const float* constants;
  int64_t chunk, capacity, drawn_rows;
  size_t workspace, first_gradient, gradients;
  bool skips_layers;
  Routines* routines = nullptr;
  const uint8_t* excerpt = nullptr;  ///< whether to run each instruction, unless all are run
};

/// A buffer in the workspace that a forward pass leaves to its way back.
struct KeptBuffer {
  int64_t offset;
  int64_t size;  ///< for each row, if it has rows
  bool has_rows;
  bool in_lanes;
};

/// One member's part of a tape, which a pass writes after each chunk, or reads before it.
struct Taping {
  const KeptBuffer* buffers = nullptr;
  size_t count = 0;
  float* values = nullptr;
  size_t chunk_size = 0;
  bool writes = false;
  float* in_place = nullptr;  ///< or else all the program's buffers lie here, and nothing is copied
};

/// Where the gradient of one variable goes, if anywhere. It begins where the one before ends.
struct Outlet {
  size_t end;
  float* values;
};

/// One member, and all that a kernel needs to work on it.
struct Assignment {
  const Code* code;
  const LayerKernel* layers;
  int depth;
  bool is_chain;
  int inputs;
  int outputs;
  size_t parameters;  ///< that are trained
  size_t length;      ///< of a vector: those, and the state
  Objective objective;
  Dataset data;

  Member* member = nullptr;
  float* weights = nullptr;
  float* first_moment = nullptr;
  float* second_moment = nullptr;
  float* gradient = nullptr;  ///< of `backward`, `accumulate` and `apply`
  float* average = nullptr;
  double* records = nullptr;
  Taping tape{};
  const Outlet* outlets = nullptr;  ///< in place of the gradient, for a `backward` that gives each piece once

  /// With parameter groups: they cover all that is trained.
  const GroupStretch* stretches = nullptr;
  const GroupSettings* groups = nullptr;

  int threads;                     ///< that may work on the member
  float* workspace = nullptr;      ///< on a cache line; its contents do not matter
  int64_t* nanoseconds = nullptr;  ///< for a profile: each instruction adds its time to its entry
};

struct Kernels {
  const char* name;
  int generated_lanes;  ///< of the code that can be generated to go with them, or 0

  /// In floats.
  size_t (*workspace_size)(const Assignment&);

  void (*advance)(const Assignment&, int64_t steps);
  LossSum (*validate)(const Assignment&);
  /// Of some rows of a batch. `x` and `outputs` are the whole batch's.
  void (*forward)(const Assignment&, const Numbers& x, size_t batch_rows, RowRange rows, float* outputs);
  /// `input_gradient` may be null, and so may the assignment's gradient.
  void (*backward)(const Assignment&, const Numbers& x, size_t rows, const float* output_gradient,
                   float* input_gradient);
  double (*accumulate)(const Assignment&, const BatchShard&);
  void (*apply)(const Assignment&);
};

// What the kernels ask of the engine.

/// By instruction, and null for one that has none. `continues` says whether a chunk has gone before.
const Routine* routines_for_chunk(Routines* routines, int rows, bool continues);
int64_t nanoseconds_now();

/// So that a member can use the cores that others have left idle.
bool threads_are_idle(int threads);
void run_parts(int parts, void (*work)(const void* context, int part), const void* context);

}  // namespace manyfit::cpu
