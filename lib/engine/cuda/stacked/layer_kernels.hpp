// The layers that are not dense, and the shortcuts of residual blocks. Each function only adds work to `stream`.
#pragma once

#include "lib/engine/cuda/stacked/element_kernels.hpp"

namespace manyfit::cuda {

/// Fills `layer.products` from `inputs`.
void map_rows(const LayerPass& layer, Matrices inputs, cudaStream_t stream);

/// After `differentiate`: the parameters' gradient, and then that by the inputs unless `input_gradients` is null. They
/// may be the inputs themselves.
void map_rows_back(const LayerGradient& layer, Matrices inputs, Matrices input_gradients, cudaStream_t stream);

struct Addition {
  Pass pass;
  int width;
  Matrices from;
  Matrices to;
};
void add_matrices(const Addition& addition, cudaStream_t stream);

}  // namespace manyfit::cuda
