#include <algorithm>

#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/runtime/launch.cuh"
#include "lib/engine/cuda/stacked/tensor_kernels.hpp"

namespace manyfit::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMostBlocks = 1024;

/// Members along x, and each one's turns shared among the blocks along y.
Grid over_turns(const Nest& nest, int64_t turns_per_thread) {
  const int64_t wanted = ceil_div(nest.loops.turns(), turns_per_thread);
  const auto threads = static_cast<int>(std::min<int64_t>(kThreads, wanted));
  return {.x = nest.pass.count,
          .y = static_cast<size_t>(std::min(kMostBlocks, ceil_div<int64_t>(wanted, threads))),
          .threads = threads};
}

/// Calls `work(turn, is_real)` for this thread's part of such a grid. Neighbours get neighbouring turns.
template <class Work>
__device__ __forceinline__ void for_own_turns(const Nest& nest, Work work) {
  const int64_t rows = nest.own_rows(blockIdx.x);
  const int64_t turns = nest.loops.turns();
  for (int64_t number = int64_t{blockIdx.y} * blockDim.x + threadIdx.x; number < turns;
       number += int64_t{gridDim.y} * blockDim.x) {
    const Turn turn(nest.loops, number);
    work(turn, turn.is_real(nest, rows));
  }
}

/// The reduced loops, for the rows that the member has.
__device__ __forceinline__ program::Loops for_own_rows(const Nest& nest, program::Loops loops) {
  for (int axis = 0; axis < nest.row_loops; ++axis) {
    if (nest.is_reduced(axis)) loops.extents[axis] = nest.own_rows(blockIdx.x);
  }
  return loops;
}

__global__ void __launch_bounds__(kThreads) map_kernel(const __grid_constant__ Mapping map) {
  for_own_turns(map.nest, [&](const Turn& turn, bool is_real) {
    float slots[program::kMaxOperands + program::kMaxTemporaries];
    for (int i = map.results; is_real && i < map.operands; ++i)
      slots[i] = map.tensors[i].of(blockIdx.x)[turn.offset(map.tensors[i])];
    for (int i = 0; is_real && i < map.steps; ++i) {
      const program::Step step = map.step[i];
      with_function(step.function, [&](auto formula) {
        slots[step.result] =
            functions::value_of(formula, slots[step.operands[0]], slots[step.operands[1]], slots[step.operands[2]]);
      });
    }
    for (int i = 0; i < map.results; ++i)
      map.tensors[i].of(blockIdx.x)[turn.offset(map.tensors[i])] = is_real ? slots[i] : 0;
  });
}

__global__ void __launch_bounds__(kThreads) fill_kernel(const __grid_constant__ Filling fill) {
  const Nest& nest = fill.nest;
  const MemberTask& task = nest.pass.tasks[blockIdx.x];
  const StepDraws draws(task.member.random, task.member.step, fill.stream);
  const Rows places{0, task.shard.places};
  for_own_turns(nest, [&](const Turn& turn, bool is_real) {
    Turn in_batch = turn;
    if (nest.row_loops > 0 && is_real) in_batch.index[0] = places[nest.pass.first_row + turn.index[0]];
    const auto place = static_cast<uint32_t>(in_batch.offset(fill.result));
    fill.result.of(blockIdx.x)[turn.offset(fill.result)] = !is_real         ? 0
                                                           : fill.is_random ? draws.uniform(place)
                                                                            : static_cast<float>(place);
  });
}

/// A block works on `width` neighbouring results at once. Each has several threads, which take its terms in turn.
struct SharedContraction {
  Contraction of;
  int width;
};

__global__ void __launch_bounds__(kThreads) contract_kernel(const __grid_constant__ SharedContraction shared) {
  const Contraction& of = shared.of;
  const Nest& nest = of.nest;
  const program::Loops reduced = for_own_rows(nest, of.reduced);
  const int64_t results = nest.loops.turns();
  const int64_t terms = reduced.turns();
  const auto width = static_cast<unsigned>(shared.width);
  const unsigned helpers = blockDim.x / width;
  const auto combine = [&](float a, float b) { return of.takes_max ? functions::Maximum::value(a, b) : a + b; };

  for (int64_t first = int64_t{blockIdx.y} * width; first < results; first += int64_t{gridDim.y} * width) {
    const int64_t number = first + threadIdx.x % width;
    const Turn out(nest.loops, smaller(number, results - 1));
    const bool is_real = number < results && out.is_real(nest, nest.own_rows(blockIdx.x));
    const float* a = of.a.of(blockIdx.x) + out.offset(of.a);
    const float* b = of.b.of(blockIdx.x) + out.offset(of.b);
    float total = of.takes_max && is_real ? -INFINITY : 0;
    double runs = 0;  // a float stops growing after 2^24 equal terms, so a long sum goes in runs
    for (int64_t term = threadIdx.x / width, done = 1; is_real && term < terms; term += helpers, ++done) {
      const Turn in(reduced, term);
      total = of.b.first != nullptr ? mul_add(a[in.offset(of.a)], b[in.offset(of.b)], total)
                                    : combine(total, a[in.offset(of.a)]);
      if (of.takes_max || done % 128 != 0) continue;
      runs += total;
      total = 0;
    }
    total = static_cast<float>(runs + total);
    if (helpers > 1) {
      float* parts = shared_memory();
      parts[threadIdx.x] = total;
      __syncthreads();
      for (unsigned part = threadIdx.x + width; threadIdx.x < width && part < blockDim.x; part += width)
        total = combine(total, parts[part]);
      __syncthreads();
    }
    if (threadIdx.x >= width || number >= results) continue;
    float& result = of.result.of(blockIdx.x)[out.offset(of.result)];
    result = of.combines ? combine(result, total) : total;
  }
}

__device__ __forceinline__ float& entry_at(const Indexing& of, int64_t table, int64_t index) {
  const int64_t entries = of.entries == program::kChunkRows ? of.nest.own_rows(blockIdx.x) : of.entries;
  return of.table.of(
      blockIdx.x)[table + entry_of(of.indices.of(blockIdx.x)[index], larger<int64_t>(entries, 1)) * of.entry_stride];
}

__global__ void __launch_bounds__(kThreads) gather_kernel(const __grid_constant__ Indexing of) {
  for_own_turns(of.nest, [&](const Turn& turn, bool is_real) {
    of.values.of(blockIdx.x)[turn.offset(of.values)] =
        is_real ? entry_at(of, turn.offset(of.table), turn.offset(of.indices)) : 0;
  });
}

/// One thread has all the values that could fall on one entry.
__global__ void __launch_bounds__(kThreads) scatter_kernel(const __grid_constant__ Indexing of) {
  const program::Loops reduced = for_own_rows(of.nest, of.reduced);
  for_own_turns(of.nest, [&](const Turn& out, bool is_real) {
    for (int64_t term = 0, terms = is_real ? reduced.turns() : 0; term < terms; ++term) {
      const Turn in(reduced, term);
      entry_at(of, out.offset(of.table), out.offset(of.indices) + in.offset(of.indices)) +=
          of.values.of(blockIdx.x)[out.offset(of.values) + in.offset(of.values)];
    }
  });
}

}  // namespace

void map_elements(const Mapping& mapping, cudaStream_t stream) {
  launch(map_kernel, over_turns(mapping.nest, 4), stream, mapping);
}

void fill_by_place(const Filling& filling, cudaStream_t stream) {
  launch(fill_kernel, over_turns(filling.nest, 16), stream, filling);
}

void contract(const Contraction& contraction, cudaStream_t stream) {
  constexpr int64_t kTermsPerThread = 32;
  const int64_t results = contraction.nest.loops.turns();
  const int64_t wanted = ceil_div(contraction.reduced.turns(), kTermsPerThread);
  const int64_t width = std::min<int64_t>(results, wanted > 1 ? kWarp : kThreads);
  launch(contract_kernel,
         {.x = contraction.nest.pass.count,
          .y = static_cast<size_t>(std::min(kMostBlocks, ceil_div(results, width))),
          .threads = static_cast<int>(width * std::min(wanted, kThreads / width)),
          .shared_bytes = kThreads * sizeof(float)},
         stream, SharedContraction{contraction, static_cast<int>(width)});
}

void gather_entries(const Indexing& indexing, cudaStream_t stream) {
  launch(gather_kernel, over_turns(indexing.nest, 4), stream, indexing);
}

void scatter_entries(const Indexing& indexing, cudaStream_t stream) {
  launch(scatter_kernel, over_turns(indexing.nest, 1), stream, indexing);
}

}  // namespace manyfit::cuda
