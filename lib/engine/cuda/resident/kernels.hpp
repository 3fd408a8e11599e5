// The resident engine's launches. Each function only adds work to the stream.
#pragma once

#include <cstddef>

#include "lib/engine/cuda/common/views.hpp"
#include "lib/engine/cuda/resident/layout.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cuda::resident {

/// What a kernel is given. Parts that it has no use for may be null.
struct Launch {
  Layout layout;
  MemberTask* tasks;
  size_t count;
  State state{};
  float* scratch = nullptr;  ///< [count, layout.scratch_floats]
  Dataset data{};
  Loss loss = Loss::mse;
  OpenBatch batch{};
  double* losses = nullptr;  ///< [count, teams]
};

/// A team for each task, which takes all its steps: one at least.
void train(const Launch& launch, Queue queue);

/// `teams` for each task share its rows. With `losses` they sum those of its validation rows; without, they turn the
/// batch's inputs into outputs.
void evaluate(const Launch& launch, size_t teams, Queue queue);

/// A team for each task, which adds the batch's gradient to the member's.
void differentiate(const Launch& launch, Queue queue);

}  // namespace manyfit::cuda::resident
