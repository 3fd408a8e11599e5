// A chunk of rows through the network and back, with all in shared memory. Each function ends with a barrier.
//
// A chunk may not fill its last atom. The rows past its end hold whatever was there, and their deltas are zero.
#pragma once

#include "lib/engine/cuda/common/formulas.cuh"
#include "lib/engine/cuda/common/products.cuh"
#include "lib/engine/cuda/resident/resident.cuh"
#include "lib/math/dropout.hpp"

namespace manyfit::cuda::resident {

struct Chunk {
  int rows;
  uint32_t first_row = 0;  ///< its place in the batch
  bool training = false;
  int64_t step = 0;
};

/// Calls `work(tile)` for this warp's part of a phase, and waits for the other warps.
template <class Work>
__device__ __forceinline__ void run_phase(const Resident& self, Phase phase, Work work) {
  const Team team = self.team();
  for (int i = phase.first + team.warp(); i < phase.last; i += team.warps()) work(self.layout().tiles[i]);
  team.sync();
}

/// Calls `work(sums)` with this lane's part of `tile`, all zero.
template <class Math, class Work>
__device__ __forceinline__ void with_sums(const Resident& self, Tile tile, Work work) {
  const int row = tile.row + Math::row_in_atom(self.team().lane());
  const int column = tile.column + Math::column_in_atom(self.team().lane());
  if (tile.kind == Tile::Kind::large) {
    work(Sums<2>{row, column});
  } else {
    work(Sums<1>{row, column});
  }
}

/// Values and slopes from the products in `values`, for any activation and dropout. Each lane has a square of its own.
struct SquareFinisher {
  float* values;
  float* slopes;
  int value_stride;
  int slope_stride;

  template <class Formula, class Mask>
  __device__ __forceinline__ void operator()(int row, int column, int units, Formula formula, Mask mask) const {
    Pair pairs[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) pairs[i] = load<2>(values + (row + i) * value_stride + column);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Pair slope;
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const Activated<float> activated = formula(pairs[i].at[j]);
        const float kept = column + j < units ? mask(row + i, column + j) : 0;  // a padding unit stays zero
        pairs[i].at[j] = activated.value * kept;
        slope.at[j] = activated.slope * kept;
      }
      store(values + (row + i) * value_stride + column, pairs[i]);
      store(slopes + (row + i) * slope_stride + column, slope);
    }
  }
};

template <class Math>
__device__ __forceinline__ void forward_layer(const Resident& self, int index, Chunk chunk) {
  const PlacedLayer placed = self.layout().layers[index];
  const LayerKernel& layer = placed.layer;
  const Member& member = self.desk().member;
  const bool drops = chunk.training && layer.drops && member.dropout > 0;
  // ReLU costs less than a trip through shared memory, so it is applied in registers. All else shares one rolled loop.
  const bool in_registers = layer.activation == Activation::relu && !drops;

  run_phase(self, placed.forward, [&](Tile tile) {
    if (tile.row >= chunk.rows) return;
    with_sums<Math>(self, tile, [&](auto sums) {
      sums.for_each([&](Pair& sum, int, int unit) { sum = load<2>(self.weights() + placed.bias + unit); });
      Math::multiply(sums, RowsOf{self.at(placed.inputs), placed.inputs.stride},
                     RowsOf{self.weights() + placed.weights.offset, placed.weights.stride},
                     round_up(layer.inputs, kAtomDepth));
      sums.for_each([&](Pair sum, int row, int unit) {
        if (in_registers) {
          const Activated<float> left = activations::Relu{}(sum.at[0]);
          const Activated<float> right = activations::Relu{}(sum.at[1]);
          sum = {{left.value, right.value}};
          store(self.at(placed.deltas, row, unit), Pair{{left.slope, right.slope}});
        }
        store(self.at(placed.values, row, unit), sum);
      });
    });
    if (in_registers) return;

    const SquareFinisher finish{self.at(placed.values), self.at(placed.deltas), placed.values.stride,
                                placed.deltas.stride};
    const int row = tile.row + Math::row_in_atom(self.team().lane());
    const int column = tile.column + Math::column_in_atom(self.team().lane());
    const auto finish_tile = [&](auto formula, auto mask) {
#pragma unroll 1
      for (int atom = 0; atom < (tile.kind == Tile::Kind::large ? 4 : 1); ++atom) {
        finish(row + atom / 2 * kAtomRows, column + atom % 2 * kAtomColumns, layer.outputs, formula, mask);
      }
    };
    if (drops) {
      const DropoutMask mask(member.dropout_at(chunk.step), member.random, chunk.step, layer.stream, layer.outputs);
      finish_tile([&](float x) { return activate_any(layer.activation, x); },
                  [&](int in_chunk, int unit) { return mask(chunk.first_row + in_chunk, unit); });
    } else {
      with_activation(layer.activation, [&](auto formula) { finish_tile(formula, [](int, int) { return 1.0F; }); });
    }
  });
}

template <class Math>
__device__ __forceinline__ void forward(const Resident& self, Chunk chunk) {
  for (int index = 0; index < self.layout().depth; ++index) forward_layer<Math>(self, index, chunk);
}

/// Calls `use(sums)` with each tile of the gradient by the inputs of layer `index`.
template <class Math, class Use>
__device__ __forceinline__ void backward_layer(const Resident& self, int index, int rows, Use use) {
  const PlacedLayer placed = self.layout().layers[index];
  run_phase(self, placed.backward, [&](Tile tile) {
    if (tile.row >= rows) return;
    with_sums<Math>(self, tile, [&](auto sums) {
      Math::multiply(sums, RowsOf{self.at(placed.deltas), placed.deltas.stride},
                     ColumnsOf{self.weights() + placed.weights.offset, placed.weights.stride},
                     round_up(placed.layer.outputs, kAtomDepth));
      use(sums);
    });
  });
}

/// From the last layer's deltas to those of all the others.
template <class Math>
__device__ __forceinline__ void backward(const Resident& self, int rows) {
  for (int index = self.layout().depth - 1; index > 0; --index) {
    const Region deltas = self.layout().layers[index - 1].deltas;
    backward_layer<Math>(self, index, rows, [&](auto sums) {
      // All loads come before any store, which the compiler could not otherwise move them past.
      sums.for_each([&](Pair& sum, int row, int unit) {
        const Pair slope = load<2>(self.at(deltas, row, unit));
        sum = {{sum.at[0] * slope.at[0], sum.at[1] * slope.at[1]}};
      });
      sums.for_each([&](Pair sum, int row, int unit) { store(self.at(deltas, row, unit), sum); });
    });
  }
}

}  // namespace manyfit::cuda::resident
