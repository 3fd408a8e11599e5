// The border between the fused engine and its kernels, which are compiled once for each instruction set.
// Only plain data crosses it: a container or a oneTBB template used on both sides could be linked from the wrong one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/engine/layer.hpp"
#include "lib/engine/member.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cpu {

/// One member, and all that a kernel needs to work on it.
struct Assignment {
  const Layer* layers;
  int depth;
  size_t parameters;
  Objective objective;
  Dataset data;

  Member* member = nullptr;
  float* weights = nullptr;
  float* first_moment = nullptr;
  float* second_moment = nullptr;
  float* gradient = nullptr;  ///< of `backward`, `accumulate` and `apply`

  size_t most_rows;            ///< of any batch in this call
  int threads;                 ///< that may work on the member
  float* workspace = nullptr;  ///< on a cache line; its contents do not matter
};

struct Kernels {
  const char* name;

  /// In floats.
  size_t (*workspace_size)(const Assignment&);

  void (*advance)(const Assignment&, int64_t steps);
  LossSum (*validate)(const Assignment&);
  /// Of `rows` rows that stand at `first_row` of their batch, which matters to dropout.
  void (*forward)(const Assignment&, const float* x, size_t first_row, size_t rows, bool training, float* outputs);
  /// `input_gradient` may be null.
  void (*backward)(const Assignment&, const float* x, size_t rows, const float* output_gradient, float* input_gradient);
  double (*accumulate)(const Assignment&, const BatchShard&);
  void (*apply)(const Assignment&);
};

// What the kernels ask of the engine, so that a member can use the cores that others have left idle.

bool threads_are_idle(int threads);
void run_parts(int parts, void (*work)(const void* context, int part), const void* context);

}  // namespace manyfit::cpu
