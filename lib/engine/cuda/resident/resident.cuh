// One member while it is on chip: where its parts are, and how numbers get there and back.
#pragma once

#include "lib/engine/cuda/common/formulas.cuh"
#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/common/vector_math.cuh"
#include "lib/engine/cuda/resident/kernels.hpp"

namespace manyfit::cuda::resident {

class Resident {
 public:
  __device__ __forceinline__ explicit Resident(const Launch& launch)
      : launch_(launch), team_{static_cast<int>(threadIdx.x) & (launch.layout.team_size - 1), launch.layout.team_size} {
    const int in_block = launch.layout.teams_per_block > 1 ? static_cast<int>(threadIdx.x) / kWarp : 0;
    index_ = static_cast<int>(blockIdx.x) * launch.layout.teams_per_block + in_block;
    shared_ = shared_memory() + in_block * launch.layout.shared_floats;
  }

  /// The last block may have teams to spare.
  __device__ bool has_task() const { return static_cast<size_t>(index_) < launch_.count; }
  __device__ int index() const { return index_; }
  __device__ MemberTask& task() const { return launch_.tasks[index_]; }
  __device__ Team team() const { return team_; }
  __device__ const Layout& layout() const { return launch_.layout; }
  __device__ const PlacedLayer& first_layer() const { return layout().layers[0]; }
  __device__ const PlacedLayer& last_layer() const { return layout().layers[layout().depth - 1]; }

  __device__ Desk& desk() const { return *reinterpret_cast<Desk*>(shared_); }
  __device__ float* at(Region region, int row = 0, int column = 0) const {
    return shared_ + region.offset + row * region.stride + column;
  }
  __device__ uint32_t* row_numbers() const { return reinterpret_cast<uint32_t*>(shared_ + layout().row_numbers); }

  // Padded vectors.
  __device__ float* weights() const { return shared_ + Layout::kWeights; }
  __device__ float* gradient() const { return find(layout().gradient); }
  __device__ Trainable trainable() const {
    float* moments = find(layout().moments);
    return {weights(), moments, moments + layout().vector_floats};
  }

  /// Takes the member's settings, and clears all else: padding must be zero, and is never written again.
  __device__ __forceinline__ void arrive(bool with_scratch) const {
    if (team_.rank == 0) desk().member = task().member;
    clear(weights(), layout().shared_floats - Layout::kWeights);
    if (with_scratch) clear(scratch(), layout().scratch_floats);
    team_.sync();
  }

  /// Calls `work(plain, padded)` with each parameter's index in the member's own vector and in the padded one.
  template <class Work>
  __device__ __forceinline__ void for_each_parameter(Work work) const {
    for (int l = 0; l < layout().depth; ++l) {
      const PlacedLayer placed = layout().layers[l];
      const LayerKernel& layer = placed.layer;
      for (int i = team_.rank; i < layer.outputs * layer.inputs; i += team_.size) {
        work(layer.weight + i, placed.weights.offset + i / layer.inputs * placed.weights.stride + i % layer.inputs);
      }
      for (int i = team_.rank; i < layer.outputs; i += team_.size) work(layer.bias + i, placed.bias + i);
    }
  }

  /// Fills the first `rows` rows of `to` from a table in device memory. `source(row)` is a row's number there.
  template <class Source>
  __device__ __forceinline__ void copy_rows(Region to, int rows, Table table, Source source) const {
    if (table.width % 4 == 0) {
      copy_rows_by<4>(to, rows, table, source);
    } else {
      copy_rows_by<1>(to, rows, table, source);
    }
  }

 private:
  __device__ float* scratch() const { return launch_.scratch + static_cast<size_t>(index_) * layout().scratch_floats; }
  __device__ float* find(Layout::Home home) const { return (home.on_chip ? shared_ : scratch()) + home.offset; }

  __device__ void clear(float* values, int count) const {
    for (int i = 4 * team_.rank; i < count; i += 4 * team_.size) store(values + i, Quad{});
  }

  /// Up to a warp of lanes share a row, and each has several rows in flight: a step waits for memory only here.
  template <int kWidth, class Source>
  __device__ __forceinline__ void copy_rows_by(Region to, int rows, Table table, Source source) const {
    constexpr int kInFlight = 4;
    const int shift = smaller(32 - __clz(table.width / kWidth - 1), 5);
    const int lanes = 1 << shift;
    const int step = team_.size >> shift;
    for (int column = (team_.rank & (lanes - 1)) * kWidth; column < table.width; column += lanes * kWidth) {
      Rescale scaling[kWidth];
#pragma unroll
      for (int j = 0; j < kWidth; ++j) scaling[j] = table.scaling(column + j);
      for (int first = team_.rank >> shift; first < rows; first += kInFlight * step) {
        Floats<kWidth> values[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          values[i] = load<kWidth>(table.at(source(smaller(first + i * step, rows - 1)), column));
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
          for (int j = 0; j < kWidth; ++j) values[i].at[j] = rescaled(values[i].at[j], scaling[j]);
          if (first + i * step < rows) store(at(to, first + i * step, column), values[i]);
        }
      }
    }
  }

  const Launch& launch_;
  Team team_;
  int index_;
  float* shared_;
};

}  // namespace manyfit::cuda::resident
