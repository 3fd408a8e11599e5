// The kernels that serve any graph. None uses atomics, so every sum repeats to the bit. Each function only adds work to
// `stream`.
#pragma once

#include <cuda_runtime_api.h>

#include "lib/engine/cuda/stacked/nest.hpp"

namespace manyfit::cuda {

struct Mapping {
  Nest nest;
  int results = 1;
  int operands = 0;  ///< with the results
  int steps = 0;
  Tensors tensors[program::kMaxOperands]{};
  program::Step step[program::kMaxSteps]{};
};
void map_elements(const Mapping& mapping, cudaStream_t stream);

/// Of a whole buffer.
struct Filling {
  Nest nest;
  Tensors result;
  bool is_random;
  uint32_t stream;
};
void fill_by_place(const Filling& filling, cudaStream_t stream);

/// `nest` has the loops that the result keeps, and `reduced` the others.
struct Contraction {
  Nest nest;
  program::Loops reduced;
  Tensors result;
  Tensors a;
  Tensors b{};  ///< if there is one, a is multiplied by it
  bool takes_max = false;
  bool combines = false;  ///< with the result so far
};
void contract(const Contraction& contraction, cudaStream_t stream);

/// For a scatter, `nest` has the loops along which the table moves, and `reduced` the others.
struct Indexing {
  Nest nest;
  program::Loops reduced;
  Tensors table;
  Tensors values;
  Tensors indices;
  int64_t entries;
  int64_t entry_stride;
};
void gather_entries(const Indexing& indexing, cudaStream_t stream);
void scatter_entries(const Indexing& indexing, cudaStream_t stream);

}  // namespace manyfit::cuda
