// One block of the row kernel: where its parts are, and how its threads share them out.
#pragma once

#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/common/vector_math.cuh"
#include "lib/engine/cuda/sliced/kernels.hpp"
#include "lib/math/dropout.hpp"

namespace manyfit::cuda::sliced {

class Slice {
 public:
  /// A member's slices are neighbours, so that they find its weights in the cache.
  __device__ __forceinline__ Slice(const RowPass& launch, unsigned slices_per_task)
      : launch_(launch),
        index_(blockIdx.x / slices_per_task),
        first_row_(blockIdx.x % slices_per_task * launch.slicing.rows) {}

  __device__ static Team team() { return {static_cast<int>(threadIdx.x), kThreads}; }
  __device__ const RowPass& launch() const { return launch_; }
  __device__ const Slicing& slicing() const { return launch_.slicing; }
  __device__ size_t index() const { return index_; }
  __device__ const MemberTask& task() const { return launch_.pass.tasks[index_]; }
  /// Its place among the rows of the pass.
  __device__ uint32_t first_row() const { return first_row_; }
  __device__ int height() const { return slicing().rows; }

  __device__ static TapedLayer* layers() { return reinterpret_cast<TapedLayer*>(shared_memory()); }
  __device__ DropoutMask* masks() const { return reinterpret_cast<DropoutMask*>(shared_memory() + slicing().masks); }
  __device__ Region inputs_of(int layer) const { return slicing().values[layer & 1]; }
  __device__ Region values_of(int layer) const { return inputs_of(layer + 1); }
  __device__ static float* at(Region region, int row = 0, int column = 0) {
    return shared_memory() + region.offset + row * region.stride + column;
  }

  __device__ bool has_tape() const { return launch_.records.tapes != nullptr; }
  /// The stretch of the group that has `row`.
  __device__ float* tape(int row) const { return launch_.records.tape(index_, (first_row_ + row) / kGroupRows); }
  __device__ float* on_tape(int offset, int row, int unit = 0) const {
    return tape(row) + offset + unit * kGroupRows + row % kGroupRows;
  }

  /// Calls `work(row, column)` for this thread's cells. A warp's lanes have different rows, and mostly one column.
  template <class Work>
  __device__ __forceinline__ void for_own_cells(int columns, Work work) const {
    const int row = team().rank & (height() - 1);
    for (int column = team().rank >> shift(); column < columns; column += kThreads >> shift()) work(row, column);
  }

  /// Replaces each four rows of a unit with `work(four, fetch(row, unit), row, unit)`, and the padding with zeros. A
  /// warp's fours are neighbours on the tape. What is fetched may be far away, so a lane asks for two before it uses
  /// one. It ends with a barrier.
  template <class Fetch, class Work>
  __device__ __forceinline__ void map_fours(Region region, int units, Fetch fetch, Work work) const {
    const int row = (team().warp() * kGroupRows & (height() - 1)) + team().lane() % 4 * 4;
    const int strips_at_once = kWarps * kGroupRows >> shift();
    for (int strip = (team().warp() * kGroupRows >> shift()) * kStrip; strip < units;
         strip += strips_at_once * kStrip) {
      const int upper = strip + team().lane() / 4;
      decltype(fetch(0, 0)) fetched[2]{};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (const int unit = upper + half * kStrip / 2; unit < units) fetched[half] = fetch(row, unit);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int unit = upper + half * kStrip / 2;
        Quad four{};
        if (unit < units) {
#pragma unroll
          for (int i = 0; i < 4; ++i) four.at[i] = *at(region, row + i, unit);
          four = work(four, fetched[half], row, unit);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) *at(region, row + i, unit) = four.at[i];
      }
    }
    __syncthreads();
  }

 private:
  __device__ int shift() const { return 31 - __clz(height()); }

  const RowPass& launch_;
  uint32_t index_;
  uint32_t first_row_;
};

}  // namespace manyfit::cuda::sliced
