#include <algorithm>

#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/runtime/launch.cuh"
#include "lib/engine/cuda/stacked/layer_kernels.hpp"

namespace manyfit::cuda {
namespace {

constexpr int kThreads = 256;

struct Mapping {
  LayerGradient at;
  Matrices inputs;
  Matrices input_gradients{};
};

__device__ Strided<float> row_of(Matrices matrices, int row) { return {matrices.row(blockIdx.x, row)}; }

/// Calls `work(row, column)` for this thread's part of a member's cells. Neighbours get neighbouring columns.
template <class Work>
__device__ __forceinline__ void for_own_cells(int rows, int columns, Work work) {
  const size_t cells = static_cast<size_t>(rows) * columns;
  for (size_t cell = size_t{blockIdx.y} * blockDim.x + threadIdx.x; cell < cells;
       cell += size_t{gridDim.y} * blockDim.x) {
    work(static_cast<int>(cell / columns), static_cast<int>(cell % columns));
  }
}

__global__ void __launch_bounds__(kThreads) forward_kernel(const Mapping mapping) {
  const LayerPass& at = mapping.at.forward;
  with_formula(at.layer, at.weights[blockIdx.x], [&](auto formula) {
    for_own_cells(at.pass.rows, formula.groups(), [&](int row, int group) {
      formula.forward(group, row_of(mapping.inputs, row), row_of(at.products, row));
    });
  });
}

__global__ void __launch_bounds__(kThreads) backward_kernel(const Mapping mapping) {
  const LayerPass& at = mapping.at.forward;
  with_formula(at.layer, at.weights[blockIdx.x], [&](auto formula) {
    for_own_cells(at.pass.rows, formula.groups(), [&](int row, int group) {
      formula.backward(group, row_of(mapping.inputs, row), row_of(at.values, row),
                       row_of(mapping.input_gradients, row));
    });
  });
}

__global__ void __launch_bounds__(kThreads) clear_kernel(const Mapping mapping) {
  const Layer& layer = mapping.at.forward.layer;
  float* own = mapping.at.gradient[blockIdx.x] + layer.weight;
  for_own_cells(layer.entries, layer.width,
                [&](int entry, int i) { own[static_cast<size_t>(entry) * layer.width + i] = 0; });
}

/// One thread has all the rows of its unit, so the gradient needs no atomics and repeats to the bit.
__global__ void __launch_bounds__(kThreads) gradient_kernel(const Mapping mapping) {
  const LayerPass& at = mapping.at.forward;
  float* own = mapping.at.gradient[blockIdx.x] + at.layer.weight;
  with_formula(at.layer, at.weights[blockIdx.x], [&](auto formula) {
    using Formula = decltype(formula);
    if constexpr (kScatters<Formula>) {
      for_own_cells(1, formula.units(), [&](int /*row*/, int unit) {
        for (int row = 0; row < at.pass.rows; ++row)
          formula.scatter_gradient(unit, row_of(mapping.inputs, row), row_of(at.values, row), own);
      });
    } else if constexpr (Formula::kTerms > 0) {
      for_own_cells(1, formula.units(), [&](int /*row*/, int unit) {
        float sums[Formula::kTerms]{};
        for (int row = 0; row < at.pass.rows; ++row)
          formula.add_gradient(unit, row_of(mapping.inputs, row), row_of(at.values, row), sums);
        for (int term = 0; term < Formula::kTerms; ++term) {
          float& total = own[term * formula.units() + unit];
          total = mapping.at.accumulates ? total + sums[term] : sums[term];
        }
      });
    }
  });
}

__global__ void __launch_bounds__(kThreads) add_kernel(const Addition addition) {
  for_own_cells(addition.pass.rows, addition.width,
                [&](int row, int i) { row_of(addition.to, row)[i] += row_of(addition.from, row)[i]; });
}

Grid over_cells(const Pass& pass, size_t cells) {
  constexpr size_t kMostBlocks = 1024;
  const auto threads = static_cast<int>(std::min<size_t>(kThreads, round_up(cells, kWarp)));
  return {.x = pass.count, .y = std::min(kMostBlocks, ceil_div<size_t>(cells, threads)), .threads = threads};
}

Grid over_groups(const LayerPass& at) {
  return over_cells(at.pass,
                    static_cast<size_t>(at.pass.rows) * (at.layer.kind == LayerKind::norm ? 1 : at.layer.inputs));
}

}  // namespace

void map_rows(const LayerPass& layer, Matrices inputs, cudaStream_t stream) {
  launch(forward_kernel, over_groups(layer), stream, Mapping{{layer, {}, false}, inputs});
}

void map_rows_back(const LayerGradient& layer, Matrices inputs, Matrices input_gradients, cudaStream_t stream) {
  const LayerPass& at = layer.forward;
  const Mapping mapping{layer, inputs, input_gradients};
  if (const size_t parameters = at.layer.end - at.layer.weight; parameters > 0) {
    if (at.layer.kind == LayerKind::lookup && !layer.accumulates)
      launch(clear_kernel, over_cells(at.pass, parameters), stream, mapping);
    const int units = at.layer.kind == LayerKind::scale ? at.layer.inputs : at.layer.embedded * at.layer.width;
    launch(gradient_kernel, over_cells(at.pass, units), stream, mapping);
  }
  if (input_gradients.data != nullptr) launch(backward_kernel, over_groups(at), stream, mapping);
}

void add_matrices(const Addition& addition, cudaStream_t stream) {
  launch(add_kernel, over_cells(addition.pass, static_cast<size_t>(addition.pass.rows) * addition.width), stream,
         addition);
}

}  // namespace manyfit::cuda
