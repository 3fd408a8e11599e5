// A slice through one layer, and back. Each ends with a barrier.
//
// The rows past the end of the batch have zeros for inputs, and for the gradient by their outputs.
#pragma once

#include "lib/engine/cuda/common/products.cuh"
#include "lib/engine/cuda/sliced/weight_stream.cuh"
#include "lib/math/activation.hpp"

namespace manyfit::cuda::sliced {

/// This warp's strips of a dense layer's products, or on the way back of the gradient by its inputs.
template <class Math, bool kForward, int kGroups>
__device__ __forceinline__ void multiply_groups(const Slice& self, WeightStream& stream, int index) {
  const LayerKernel& layer = Slice::layers()[index].layer;
  const Region from = kForward ? self.inputs_of(index) : self.values_of(index);
  const Region to = kForward ? self.values_of(index) : self.inputs_of(index);
  const int depth = round_up(kForward ? layer.inputs : layer.outputs, kAtomDepth);
  const int stage_depth = self.slicing().stage_depth;
  const int stride = (kForward ? stage_depth : kStrip) + 4;
  const int lane = Slice::team().lane();

  for (int strip = WeightStream::first_strip(); strip < (kForward ? layer.outputs : layer.inputs);
       strip += kWarps * kStrip) {
    Sums<kGroups, 2> sums{Math::row_in_atom(lane), Math::column_in_atom(lane)};
    for (int done = 0; done < depth; done += stage_depth) {
      const float* stage = stream.next_stage();
      if (kForward && done == 0) {
        const float* biases = stage + stage_depth;
        sums.for_each([&](Pair& sum, int, int unit) { sum = {{biases[unit * stride], biases[(unit + 1) * stride]}}; });
      }
      Math::template multiply<4 / kGroups>(sums, RowsOf{Slice::at(from, 0, done), from.stride},
                                           Lines<kForward>{stage, stride}, smaller(stage_depth, depth - done));
    }
    sums.for_each([&](Pair sum, int row, int column) { store(Slice::at(to, row, strip + column), sum); });
  }
}

template <class Math, bool kForward>
__device__ __forceinline__ void multiply(const Slice& self, WeightStream& stream, int index) {
  switch (self.height() / kGroupRows) {
    case 1: return multiply_groups<Math, kForward, 1>(self, stream, index);
    case 2: return multiply_groups<Math, kForward, 2>(self, stream, index);
    default: return multiply_groups<Math, kForward, 4>(self, stream, index);
  }
}

__device__ __forceinline__ Strided<float> row_in(Region region, int row) { return {Slice::at(region, row)}; }

__device__ __forceinline__ void enter_shortcut(const Slice& self, Region from, int width) {
  self.for_own_cells(width, [&](int row, int i) { row_in(self.slicing().shortcut, row)[i] = row_in(from, row)[i]; });
}

__device__ __forceinline__ void leave_shortcut(const Slice& self, Region to, int width) {
  self.for_own_cells(width, [&](int row, int i) { row_in(to, row)[i] += row_in(self.slicing().shortcut, row)[i]; });
  __syncthreads();
}

__device__ __forceinline__ bool has_slopes(const LayerKernel& layer) {
  return layer.activation != Activation::identity || layer.drops;
}

/// Turns a layer's products into its values, and tapes those with their slopes.
__device__ __forceinline__ void activate(const Slice& self, int index) {
  const TapedLayer& taped = Slice::layers()[index];
  const LayerKernel& layer = taped.layer;
  const DropoutMask mask = self.masks()[index];
  const uint32_t first_row = self.launch().pass.first_row + self.first_row();
  with_activation(layer.activation, [&](auto formula) {
    const auto nothing = [](int /*row*/, int /*unit*/) { return 0; };
    self.map_fours(self.values_of(index), layer.outputs, nothing, [&](Quad values, int, int row, int unit) {
      Quad slopes;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Activated<float> activated = formula(values.at[i]);
        values.at[i] = activated.value;
        slopes.at[i] = activated.slope;
      }
      if (mask.drops()) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float kept = mask(first_row + row + i, unit);
          values.at[i] *= kept;
          slopes.at[i] *= kept;
        }
      }
      if (self.has_tape()) {
        store(self.on_tape(taped.values, row, unit), values);
        if (has_slopes(layer)) store(self.on_tape(taped.deltas, row, unit), slopes);
      }
      return values;
    });
  });
}

template <class Math>
__device__ __forceinline__ void forward(const Slice& self, WeightStream& stream, int index) {
  const TapedLayer& taped = Slice::layers()[index];
  const LayerKernel& layer = taped.layer;
  if (taped.begins_shortcut) enter_shortcut(self, self.inputs_of(index), layer.inputs);
  if (layer.kind == LayerKind::dense) multiply<Math, true>(self, stream, index);
  with_formula(layer, stream.weights(), [&](auto formula) {
    self.for_own_cells(formula.groups(), [&](int row, int group) {
      formula.forward(group, row_in(self.inputs_of(index), row), row_in(self.values_of(index), row));
    });
  });
  __syncthreads();
  if (taped.ends_shortcut) leave_shortcut(self, self.values_of(index), layer.outputs);
  activate(self, index);
}

/// Turns the gradient by a layer's values into its deltas, and tapes them.
__device__ __forceinline__ void differentiate(const Slice& self, int index) {
  const TapedLayer& taped = Slice::layers()[index];
  const auto slopes_at = [&](int row, int unit) {
    return has_slopes(taped.layer) ? load<4>(self.on_tape(taped.deltas, row, unit)) : Quad{{1, 1, 1, 1}};
  };
  self.map_fours(self.values_of(index), taped.layer.outputs, slopes_at,
                 [&](Quad deltas, Quad slopes, int row, int unit) {
#pragma unroll
                   for (int i = 0; i < 4; ++i) deltas.at[i] *= slopes.at[i];
                   store(self.on_tape(taped.deltas, row, unit), deltas);
                   return deltas;
                 });
}

/// Tapes each group's part of the gradient by a formula's parameters.
template <class Formula>
__device__ __forceinline__ void sum_groups(const Slice& self, int index, Formula formula) {
  const TapedLayer& taped = Slice::layers()[index];
  const int units = formula.units();
  for (int cell = Slice::team().rank; cell < units * self.height() / kGroupRows; cell += kThreads) {
    const int unit = cell % units;
    const int first = cell / units * kGroupRows;
    float* inputs = self.on_tape(taped.inputs, first);
    float sums[Formula::kTerms]{};
#pragma unroll 4
    for (int i = 0; i < kGroupRows; ++i) {
      formula.add_gradient(unit, Strided<float>{inputs + i, kGroupRows}, row_in(self.values_of(index), first + i),
                           sums);
    }
#pragma unroll
    for (int term = 0; term < Formula::kTerms; ++term) self.tape(first)[taped.sums + term * units + unit] = sums[term];
  }
}

/// `goes_on` says whether the gradient by the layer's inputs is wanted.
template <class Math>
__device__ __forceinline__ void backward(const Slice& self, WeightStream& stream, int index, bool goes_on) {
  const TapedLayer& taped = Slice::layers()[index];
  const LayerKernel& layer = taped.layer;
  differentiate(self, index);
  if (taped.ends_shortcut) enter_shortcut(self, self.values_of(index), layer.outputs);
  if (layer.kind == LayerKind::dense && goes_on) multiply<Math, false>(self, stream, index);
  with_formula(layer, stream.weights(), [&](auto formula) {
    if constexpr (decltype(formula)::kTerms > 0) sum_groups(self, index, formula);
    self.for_own_cells(goes_on ? formula.groups() : 0, [&](int row, int group) {
      formula.backward(group, Strided<float>{self.on_tape(taped.inputs, row), kGroupRows},
                       row_in(self.values_of(index), row), row_in(self.inputs_of(index), row));
    });
  });
  __syncthreads();
  if (taped.begins_shortcut) leave_shortcut(self, self.inputs_of(index), layer.inputs);
}

}  // namespace manyfit::cuda::sliced
