// The kernels that know of members and their batches. Each function only adds work to `stream`.
#pragma once

#include <cuda_runtime_api.h>

#include "lib/engine/cuda/stacked/nest.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cuda {

struct PassStart {
  Pass pass;
  Vectors workspace;
  size_t open_rows;  ///< of the caller's batch; zero for the dataset's rows
  Dataset data;
  Objective objective;
  int targets;
};
/// Fills in each task's facts and own rows, and adds the weight of those rows to its loss's.
void start_pass(const PassStart& start, cudaStream_t stream);

struct RowLoad {
  Pass pass;
  Dataset data;
  int inputs;  ///< the width of x
  bool from_y;
  int column;
  int width;
  Matrices to;
};
void load_rows(const RowLoad& load, cudaStream_t stream);

struct Report {
  Nest nest;
  Tensors losses;
  int64_t column;
};
/// Adds to each task's loss, or to one of its records.
void report_losses(const Report& report, cudaStream_t stream);

}  // namespace manyfit::cuda
