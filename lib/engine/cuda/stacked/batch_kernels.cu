#include <algorithm>

#include "lib/engine/cuda/common/formulas.cuh"
#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/runtime/launch.cuh"
#include "lib/engine/cuda/stacked/batch_kernels.hpp"

namespace manyfit::cuda {
namespace {

constexpr int kMaxThreads = 256;
constexpr int kGatheredPerWarp = 8;
constexpr size_t kMaxGridDepth = 65535;

/// Threads for a block in which a warp takes `rows_per_warp` rows.
int threads_for(int64_t rows, int rows_per_warp) {
  return static_cast<int>(std::min<int64_t>(kMaxThreads / kWarp, ceil_div<int64_t>(rows, rows_per_warp))) * kWarp;
}

/// A block for each member.
__global__ void __launch_bounds__(kMaxThreads) start_kernel(const __grid_constant__ PassStart start) {
  const Team team = Team::block();
  const Pass& pass = start.pass;
  MemberTask& task = pass.tasks[blockIdx.x];
  const Member& member = task.member;
  const bool is_open = start.open_rows > 0;
  const Batch batch = is_open ? Batch{0, pass.first_row, static_cast<uint32_t>(pass.rows)} : batch_of(task, pass);

  double weight = batch.size;
  if (start.objective.weighted && !is_open) {
    const Table y = Table::targets(start.data, 0, member);
    weight = 0;
    for (uint32_t row = team.rank; row < batch.size; row += team.size)
      weight += start.objective.weight_of(y.at(row_of(task, pass, batch, row), 0), start.targets);
    weight = team.sum(weight, reinterpret_cast<double*>(shared_memory()));
  }
  if (team.rank > 0) return;
  task.loss.weight += weight;
  const auto rows = static_cast<uint32_t>(is_open                  ? start.open_rows
                                          : takes_next_batch(pass) ? batch.size
                                                                   : listed_rows(task, pass).count);
  float* facts = start.workspace[blockIdx.x];
  facts[0] = static_cast<float>(rows);
  facts[1] = static_cast<float>(member.step);
  facts[2] = static_cast<float>(member.dropout_at(member.step));
  facts[3] = static_cast<float>(pass.in_shards ? task.shard.scale : member.loss_scale(rows));
  reinterpret_cast<int*>(facts)[kOwnRows] = static_cast<int>(batch.size);
}

/// Each warp works out a few row numbers, one in each lane, and then copies those rows together. Two blocks to
/// a multiprocessor leave it the registers for that.
__global__ void __launch_bounds__(kMaxThreads, 2) load_kernel(const RowLoad load) {
  const Team team = Team::block();
  const Pass& pass = load.pass;
  const MemberTask& task = pass.tasks[blockIdx.x];
  const Dataset data = load.data.from(task.member.data_start);
  const Numbers matrix = load.from_y ? data.y_numbers() : data.x;
  const size_t pitch = load.from_y ? data.y_columns : load.inputs;
  const Rescale* rescale = task.member.rescale;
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

    for (int column = team.lane(); column < load.width; column += kWarp) {
      const Rescale scaling =
          rescale == nullptr ? Rescale{} : rescale[(load.from_y ? load.inputs : 0) + load.column + column];
      float values[kGatheredPerWarp];
#pragma unroll
      for (int i = 0; i < kGatheredPerWarp; ++i)
        values[i] = i < filled ? matrix.at(sources[i] * pitch, load.column + column) : 0;
#pragma unroll
      for (int i = 0; i < kGatheredPerWarp; ++i) {
        if (first + i < pass.rows)
          load.to.row(blockIdx.x, first + i)[column] = i < filled ? rescaled(values[i], scaling) : 0;
      }
    }
  }
}

/// A block for each member. One without rows has no loss, whatever its graph made of none.
__global__ void __launch_bounds__(kMaxThreads) report_kernel(const __grid_constant__ Report report) {
  const Team team = Team::block();
  const Nest& nest = report.nest;
  const int64_t count = nest.row_loops > 0 ? nest.own_rows(blockIdx.x) : nest.workspace[blockIdx.x][0] > 0 ? 1 : 0;
  double sum = 0;
  for (int64_t row = team.rank; row < count; row += team.size)
    sum += report.losses.of(blockIdx.x)[row * report.losses.strides[0]];
  sum = team.sum(sum, reinterpret_cast<double*>(shared_memory()));
  MemberTask& task = nest.pass.tasks[blockIdx.x];
  if (team.rank == 0) (report.column == 0 ? task.loss.sum : task.records[report.column - 1]) += sum;
}

}  // namespace

void start_pass(const PassStart& start, cudaStream_t stream) {
  const int threads = start.objective.weighted ? threads_for(start.pass.rows, kWarp) : 1;
  launch(start_kernel, {.x = start.pass.count, .threads = threads, .shared_bytes = Team::kSumBytes}, stream, start);
}

void load_rows(const RowLoad& load, cudaStream_t stream) {
  const int threads = threads_for(load.pass.rows, kGatheredPerWarp);
  const size_t blocks = std::min<size_t>(kMaxGridDepth, ceil_div(load.pass.rows, threads / kWarp * kGatheredPerWarp));
  launch(load_kernel, {.x = load.pass.count, .y = blocks, .threads = threads}, stream, load);
}

void report_losses(const Report& report, cudaStream_t stream) {
  const int threads = threads_for(report.nest.loops.turns(), 4 * kWarp);
  launch(report_kernel, {.x = report.nest.pass.count, .threads = threads, .shared_bytes = Team::kSumBytes}, stream,
         report);
}

}  // namespace manyfit::cuda
