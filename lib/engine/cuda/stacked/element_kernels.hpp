// The stacked engine's work between products. Task i has position i, and each function only adds work to
// `stream`.
//
// Members share one matrix height, `rows`. Rows past the end of a member's own batch have zero inputs and no gradient.
#pragma once

#include <cuda_runtime_api.h>

#include "lib/engine/cuda/common/views.hpp"
#include "lib/engine/layer.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cuda {

struct Gather {
  Pass pass;
  Dataset data;
  int width;
  Matrices inputs;
  Matrices targets;
};
void gather_rows(const Gather& gather, cudaStream_t stream);

struct LayerPass {
  Pass pass;
  Layer layer;
  int index;
  Vectors weights;
  Matrices products;  ///< what the layer's map gives, but for a dense layer's bias
  Matrices values;
};
/// values = dropout(activation(products + bias)).
void activate(const LayerPass& layer, cudaStream_t stream);

struct LayerGradient {
  LayerPass forward;
  Vectors gradient;
  bool accumulates;
};
/// Turns `values` from the gradient by the layer's outputs into that by its products, and sums it into the bias's.
void differentiate(const LayerGradient& layer, cudaStream_t stream);

struct Score {
  Pass pass;
  Objective objective;
  int width;
  Matrices outputs;
  Matrices targets;
};
/// Adds the rows' losses to each task's, and replaces the outputs with the gradient of the mean loss.
void score_rows(const Score& score, cudaStream_t stream);

}  // namespace manyfit::cuda
