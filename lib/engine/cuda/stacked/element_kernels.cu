#include <algorithm>

#include "lib/engine/cuda/common/formulas.cuh"
#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/runtime/launch.cuh"
#include "lib/engine/cuda/stacked/element_kernels.hpp"
#include "lib/math/dropout.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cuda {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kGatheredPerWarp = 8;
constexpr int kRowsInFlight = 8;  ///< loads that a thread issues before it uses the first
constexpr size_t kMaxGridDepth = 65535;

/// Threads for a block in which a warp takes `rows_per_warp` rows.
int threads_for(int rows, int rows_per_warp, int most = kMaxThreads / 2) {
  return std::min(most / kWarp, ceil_div(rows, rows_per_warp)) * kWarp;
}

/// Each warp works out a few row numbers, one in each lane, and then copies those rows together.
__global__ void __launch_bounds__(kMaxThreads) gather_kernel(const Gather gather) {
  const Team team = Team::block();
  const Pass& pass = gather.pass;
  const MemberTask& task = pass.tasks[blockIdx.x];
  const Member& member = task.member;
  const Batch batch = batch_of(task, pass);
  const auto warps = static_cast<int>(gridDim.y) * team.warps();
  const int warp = static_cast<int>(blockIdx.y) * team.warps() + team.warp();

  for (int first = warp * kGatheredPerWarp; first < pass.rows; first += warps * kGatheredPerWarp) {
    const int filled = static_cast<int>(batch.size) - first;
    uint32_t own = 0;
    if (team.lane() < smaller(filled, kGatheredPerWarp)) own = row_of(task, pass, batch, first + team.lane());
    uint32_t sources[kGatheredPerWarp];
#pragma unroll
    for (int i = 0; i < kGatheredPerWarp; ++i) sources[i] = __shfl_sync(kAllLanes, own, i);

    const auto copy = [&](Table table, Matrices to) {
      for (int column = team.lane(); column < table.width; column += kWarp) {
        const Rescale scaling = table.scaling(column);
        float values[kGatheredPerWarp];
#pragma unroll
        for (int i = 0; i < kGatheredPerWarp; ++i) values[i] = i < filled ? *table.at(sources[i], column) : 0;
#pragma unroll
        for (int i = 0; i < kGatheredPerWarp; ++i) {
          if (first + i < pass.rows)
            to.row(blockIdx.x, first + i)[column] = i < filled ? rescaled(values[i], scaling) : 0;
        }
      }
    };
    copy(Table::inputs(gather.data, gather.width, member), gather.inputs);
    copy(Table::targets(gather.data, gather.width, member), gather.targets);
  }
}

/// The unit of a layer that this thread works on. A warp has 32 neighbours, so that its accesses coalesce.
__device__ int own_unit() { return static_cast<int>(blockIdx.y * kWarp + threadIdx.x % kWarp); }

/// Replaces `values` in this thread's rows of its unit with `work(activated, old value)`. The warps of all blocks along
/// z take turns at the rows.
template <bool kReadsValues, class Work>
__device__ __forceinline__ void map_unit(const LayerPass& pass, Work work) {
  const Team team = Team::block();
  const Layer& layer = pass.layer;
  const Member& member = pass.pass.tasks[blockIdx.x].member;
  const int unit = own_unit();
  const int rows = pass.pass.rows;
  const float bias = layer.kind == LayerKind::dense ? pass.weights[blockIdx.x][layer.bias + unit] : 0;
  const float* products = pass.products.row(blockIdx.x, 0) + unit;
  float* values = pass.values.row(blockIdx.x, 0) + unit;
  const int stride = static_cast<int>(gridDim.z) * team.warps() * kRowsInFlight;

  const auto map = [&](auto formula, auto mask) {
    for (int first = (static_cast<int>(blockIdx.z) * team.warps() + team.warp()) * kRowsInFlight; first < rows;
         first += stride) {
      float product[kRowsInFlight];
      float value[kRowsInFlight]{};
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        const auto row = static_cast<size_t>(smaller(first + i, rows - 1));
        product[i] = products[row * pass.products.row_stride];
        if constexpr (kReadsValues) value[i] = values[row * pass.values.row_stride];
      }
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        if (first + i >= rows) break;
        const Activated<float> activated = formula(product[i] + bias);
        const float kept = mask(pass.pass.first_row + first + i, unit);
        values[static_cast<size_t>(first + i) * pass.values.row_stride] =
            work(Activated<float>{activated.value * kept, activated.slope * kept}, value[i]);
      }
    }
  };

  // Memory is what these kernels wait for, so only the commonest case gets a loop of its own.
  const bool drops = pass.pass.training && layer.drops && member.dropout > 0;
  if (layer.activation == Activation::relu && !drops) {
    map(activations::Relu{}, [](uint32_t /*row*/, int /*unit*/) { return 1.0F; });
  } else {
    const DropoutMask mask(drops ? member.dropout_at(member.step) : 0, member.random, member.step, pass.index,
                           layer.outputs);
    const BatchShard& shard = pass.pass.tasks[blockIdx.x].shard;
    const Rows places{shard.rows.count, shard.places};
    map([&](float x) { return activate_any(layer.activation, x); },
        [&](uint32_t row, int own) { return mask(row < places.count ? places[row] : row, own); });
  }
}

__global__ void __launch_bounds__(kMaxThreads) activate_kernel(const LayerPass pass) {
  if (own_unit() >= pass.layer.outputs) return;
  map_unit<false>(pass, [](Activated<float> activated, float /*old*/) { return activated.value; });
}

/// One block has all the rows of its units, so the bias's gradient needs no atomics and repeats to the bit.
__global__ void __launch_bounds__(kMaxThreads) differentiate_kernel(const LayerGradient pass) {
  const Team team = Team::block();
  const Layer& layer = pass.forward.layer;
  const bool has_unit = own_unit() < layer.outputs;
  float sum = 0;
  if (has_unit) {
    map_unit<true>(pass.forward, [&](Activated<float> activated, float by_output) {
      const float by_product = by_output * activated.slope;
      sum += by_product;
      return by_product;
    });
  }
  if (layer.kind != LayerKind::dense) return;
  float* sums = shared_memory();
  sums[team.rank] = sum;
  team.sync();
  if (team.warp() > 0 || !has_unit) return;
  for (int other = team.rank + kWarp; other < team.size; other += kWarp) sum += sums[other];
  float& bias = pass.gradient[blockIdx.x][layer.bias + own_unit()];
  bias = pass.accumulates ? bias + sum : sum;
}

/// A block for each member, and a thread for each row.
__global__ void __launch_bounds__(kMaxThreads) score_kernel(const __grid_constant__ Score score) {
  const Team team = Team::block();
  MemberTask& task = score.pass.tasks[blockIdx.x];
  const auto size = static_cast<int>(batch_of(task, score.pass).size);
  const Objective& objective = score.objective;
  auto* scratch = reinterpret_cast<double*>(shared_memory());
  double weight = size;
  if (objective.weighted) {
    weight = 0;
    for (int row = team.rank; row < size; row += team.size) {
      weight += objective.weight_of(score.targets.row(blockIdx.x, row), objective.targets(score.width));
    }
    weight = team.sum(weight, scratch);
    team.sync();
  }

  double sum = 0;
  with_loss(objective, score.width, [&](auto loss) {
    for (int row = team.rank; row < size; row += team.size) {
      sum += loss(Strided<float>{score.outputs.row(blockIdx.x, row)}, score.targets.row(blockIdx.x, row),
                  static_cast<float>(score.pass.in_shards ? task.shard.scale : task.member.loss_scale(size)));
    }
  });
  for (int row = size + team.rank; row < score.pass.rows; row += team.size) {
    for (int i = 0; i < score.width; ++i) score.outputs.row(blockIdx.x, row)[i] = 0;
  }
  sum = team.sum(sum, scratch);
  if (team.rank == 0) task.loss.add({sum, weight});
}

/// Members along x, and a layer's units along y.
Grid over_units(const LayerPass& layer, int threads) {
  return {.x = layer.pass.count, .y = ceil_div<size_t>(layer.layer.outputs, kWarp), .threads = threads};
}

/// Blocks that cover `rows` if each warp takes `rows_per_warp` of them, as far as a grid allows.
size_t blocks_for(int rows, int rows_per_warp, int threads) {
  return std::min<size_t>(kMaxGridDepth, ceil_div(rows, threads / kWarp * rows_per_warp));
}

}  // namespace

void gather_rows(const Gather& gather, cudaStream_t stream) {
  const int threads = threads_for(gather.pass.rows, kGatheredPerWarp);
  const size_t blocks = blocks_for(gather.pass.rows, kGatheredPerWarp, threads);
  launch(gather_kernel, {.x = gather.pass.count, .y = blocks, .threads = threads}, stream, gather);
}

void activate(const LayerPass& layer, cudaStream_t stream) {
  Grid grid = over_units(layer, threads_for(layer.pass.rows, 2 * kRowsInFlight));
  grid.z = blocks_for(layer.pass.rows, 2 * kRowsInFlight, grid.threads);
  launch(activate_kernel, grid, stream, layer);
}

void differentiate(const LayerGradient& layer, cudaStream_t stream) {
  Grid grid = over_units(layer.forward, threads_for(layer.forward.pass.rows, 4 * kRowsInFlight, kMaxThreads));
  grid.shared_bytes = grid.threads * sizeof(float);
  launch(differentiate_kernel, grid, stream, layer);
}

void score_rows(const Score& score, cudaStream_t stream) {
  const int threads = threads_for(score.pass.rows, kWarp, kMaxThreads);
  launch(score_kernel, {.x = score.pass.count, .threads = threads, .shared_bytes = Team::kSumBytes}, stream, score);
}

}  // namespace manyfit::cuda
