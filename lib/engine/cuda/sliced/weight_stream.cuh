// The weights that one warp multiplies by, in the order in which it needs them: its strips of each dense layer on the
// way forward, and then on the way back. It fetches one stage ahead, also across layers, and needs no block barrier.
#pragma once

#include "lib/engine/cuda/sliced/slice.cuh"

namespace manyfit::cuda::sliced {

class WeightStream {
 public:
  /// A turn is one layer in one direction.
  __device__ __forceinline__ WeightStream(const Slice& slice, const float* weights, int turns)
      : launch_(slice.launch()), weights_(weights), turns_(turns), strip_(first_strip()) {
    fetch();
  }

  __device__ static int first_strip() { return Slice::team().warp() * kStrip; }
  __device__ const float* weights() const { return weights_; }

  /// What it returns is good until the next call. Past the ends of the weights it has zeros, up to a whole atom. On the
  /// way forward, a strip's first stage has each unit's bias after its weights.
  __device__ __forceinline__ const float* next_stage() {
    await_copies();
    __syncwarp();
    const float* landed = stage();
    second_ = !second_;
    fetch();
    return landed;
  }

 private:
  /// Part of a layer's weights, which may reach past them.
  struct Window {
    int row;
    int column;
    int rows;
    int columns;  ///< a power of two
  };

  __device__ float* stage() const {
    const Slicing& slicing = launch_.slicing;
    return shared_memory() + slicing.stages + (2 * Slice::team().warp() + (second_ ? 1 : 0)) * slicing.stage_floats();
  }

  __device__ __forceinline__ void fetch() {
    for (; turn_ < turns_; ++turn_, strip_ = first_strip()) {
      const bool forward = turn_ < launch_.depth;
      const LayerKernel& layer = Slice::layers()[forward ? turn_ : 2 * launch_.depth - 1 - turn_].layer;
      if (layer.kind != LayerKind::dense || strip_ >= (forward ? layer.outputs : layer.inputs)) continue;

      const int most = launch_.slicing.stage_depth;
      const int left = (forward ? layer.inputs : layer.outputs) - depth_;
      const Window window = forward ? Window{strip_, depth_, kStrip, most}
                                    : Window{depth_, strip_, smaller(most, round_up(left, kAtomDepth)), kStrip};
      if ((layer.weight | layer.inputs) % 4 == 0) {
        copy<4>(layer, window);
      } else {
        copy<1>(layer, window);
      }
      if (const int lane = Slice::team().lane(); forward && depth_ == 0 && lane < kStrip) {
        copy_async<1>(stage() + lane * (most + 4) + most,
                      weights_ + layer.bias + smaller(strip_ + lane, layer.outputs - 1));
      }
      depth_ = left > most ? depth_ + most : 0;
      if (depth_ == 0) strip_ += kWarps * kStrip;
      return;
    }
  }

  template <int kCount>
  __device__ __forceinline__ void copy(const LayerKernel& layer, Window window) const {
    const int lane = Slice::team().lane();
    const int shift = smaller(31 - __clz(window.columns / kCount), 5);  // so many lanes share a row
    const int inputs = layer.inputs;
    const int stride = window.columns + 4;
    for (int column = (lane & ((1 << shift) - 1)) * kCount; column < window.columns; column += kWarp * kCount) {
      const int filled = window.column + column < inputs ? smaller(window.rows, layer.outputs - window.row) : 0;
      const int step = kWarp >> shift;
      int row = lane >> shift;
      float* to = stage() + row * stride + column;
      const float* from = weights_ + layer.weight + ((window.row + row) * inputs + window.column + column);
#pragma unroll 2
      for (; row < filled; row += step, to += step * stride, from += step * inputs) copy_async<kCount>(to, from);
#pragma unroll 1
      for (; row < window.rows; row += step, to += step * stride) store(to, Floats<kCount>{});
    }
  }

  const RowPass& launch_;
  const float* weights_;
  int turns_;

  // What it will fetch next, and where to.
  int turn_ = 0;
  int strip_;
  int depth_ = 0;
  bool second_ = false;
};

}  // namespace manyfit::cuda::sliced
