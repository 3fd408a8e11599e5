#include "lib/engine/cuda/common/formulas.cuh"
#include "lib/engine/cuda/runtime/launch.cuh"
#include "lib/engine/cuda/sliced/passes.cuh"
#include "lib/math/loss.hpp"

namespace manyfit::cuda::sliced {
namespace {

__device__ bool is_open(const RowPass& launch) { return launch.batch.inputs.data != nullptr; }

__device__ Batch batch_in(const RowPass& launch, const MemberTask& task) {
  return is_open(launch) ? Batch{0, 0, static_cast<uint32_t>(launch.pass.rows)} : batch_of(task, launch.pass);
}

/// Out of line, to keep its double-precision library code away from the registers of the products.
__device__ __attribute__((noinline)) void plan_step(const RowPass& launch, size_t index) {
  const MemberTask& task = launch.pass.tasks[index];
  launch.records.steps[index] = {batch_in(launch, task),
                                 for_padded_vectors(update_at(task.member.optimizer, task.member.step))};
}

/// Starts to copy the layers, which are read too often to wait for device memory each time.
__device__ __forceinline__ void fetch_layers(const RowPass& launch) {
  const auto floats = static_cast<int>(launch.depth * sizeof(TapedLayer) / sizeof(float));
  for (int i = Slice::team().rank; i < floats; i += kThreads) {
    copy_async<1>(shared_memory() + i, reinterpret_cast<const float*>(launch.layers) + i);
  }
}

/// The last threads do it, one for each layer.
__device__ __forceinline__ void draw_masks(const Slice& self) {
  const RowPass& launch = self.launch();
  const Member& member = self.task().member;
  for (int index = kThreads - 1 - Slice::team().rank; index < launch.depth; index += kThreads) {
    const LayerKernel& layer = Slice::layers()[index].layer;
    const double rate = launch.pass.training && layer.drops ? member.dropout_at(member.step) : 0;
    self.masks()[index] = {rate, member.random, member.step, layer.stream, layer.outputs};
  }
}

/// Starts to copy `rows` rows, of which a warp takes every eighth. Its lane i has the number of its row i in `table`.
__device__ __forceinline__ void fetch_rows(Region to, int rows, Table table, uint32_t own_number) {
  const Team team = Slice::team();
  for (int i = 0, row = team.warp(); row < rows; ++i, row += kWarps) {
    const float* from = table.at(__shfl_sync(kAllLanes, own_number, i), 0);
    for (int column = team.lane(); column < table.width; column += kWarp) {
      copy_async<1>(Slice::at(to, row, column), from + column);
    }
  }
}

/// Brings in the slice's `rows` inputs, and its targets as the dataset has them. It returns the stream of weights.
__device__ __forceinline__ WeightStream arrive(const Slice& self, Batch batch, int rows, int turns) {
  const RowPass& launch = self.launch();
  const MemberTask& task = self.task();
  fetch_layers(launch);
  const int width = launch.layers[0].layer.inputs;
  const float* weights = launch.weights[task.position];
  const Table inputs = is_open(launch) ? Table{launch.batch.inputs.row(self.index(), 0), width}
                                       : Table::inputs(launch.data, width, task.member);
  const int own_row = Slice::team().warp() + Slice::team().lane() * kWarps;
  uint32_t number = self.first_row() + own_row;
  if (!is_open(launch) && own_row < rows) number = row_of(task, launch.pass, batch, number);
  await_copies();
  __syncthreads();

  fetch_rows(self.inputs_of(0), rows, inputs, number);
  if (!is_open(launch))
    fetch_rows(self.slicing().targets, rows, Table::targets(launch.data, width, task.member), number);
  draw_masks(self);
  await_copies();
  const WeightStream stream(self, weights, turns);
  __syncthreads();

  const auto scaling_at = [&](int /*row*/, int column) { return inputs.scaling(column); };
  self.map_fours(self.inputs_of(0), width, scaling_at, [&](Quad values, Rescale scaling, int row, int column) {
#pragma unroll
    for (int i = 0; i < 4; ++i) values.at[i] = row + i < rows ? rescaled(values.at[i], scaling) : 0;
    if (self.has_tape()) store(self.on_tape(Slice::layers()[0].inputs, row, column), values);
    return values;
  });
  return stream;
}

/// A thread for each row. It replaces the outputs with the gradient of the batch's mean loss, and records each group's.
__device__ __forceinline__ void score(const Slice& self, uint32_t batch_size, int rows) {
  const RowPass& launch = self.launch();
  const int row = Slice::team().rank;
  if (row >= round_up(self.height(), kWarp)) return;
  const Member& member = self.task().member;
  const Objective& objective = launch.objective;
  const int width = Slice::layers()[launch.depth - 1].layer.outputs;
  const Strided<float> outputs = row_in(self.values_of(launch.depth - 1), row);

  LossSum loss;
  if (row < rows) {
    const Table targets = Table::targets(launch.data, Slice::layers()[0].layer.inputs, member);
    float* y = Slice::at(self.slicing().targets, row);
    for (int i = 0; i < targets.width; ++i) y[i] = rescaled(y[i], targets.scaling(i));
    const auto scale = static_cast<float>(member.loss_scale(batch_size));
    with_loss(objective, width, [&](auto formula) { loss.sum = formula(outputs, y, scale); });
    loss.weight = objective.weight_of(y, objective.targets(width));
  } else if (row < self.height()) {
    for (int i = 0; i < width; ++i) outputs[i] = 0;
  }
  loss = {warp_sum<kGroupRows>(loss.sum), warp_sum<kGroupRows>(loss.weight)};
  if (row < rows && row % kGroupRows == 0) {
    launch.records.losses[self.index() * launch.records.groups + (self.first_row() + row) / kGroupRows] = loss;
  }
}

/// Calls `work(here, there)` for each cell of the slice's first `rows` rows, in `region` and among the caller's.
template <class Work>
__device__ __forceinline__ void with_callers(const Slice& self, Region region, Matrices theirs, int rows, Work work) {
  float* first = theirs.row(self.index(), self.first_row());
  const int width = theirs.row_stride;
  for (int i = Slice::team().rank; i < rows * width; i += kThreads)
    work(*Slice::at(region, i / width, i % width), first[i]);
}

__device__ __forceinline__ void give(const Slice& self, Region from, Matrices to, int rows) {
  with_callers(self, from, to, rows, [](float here, float& there) { there = here; });
}

__device__ __forceinline__ void take(const Slice& self, Region to, Matrices from, int rows) {
  with_callers(self, to, from, rows, [](float& here, float there) { here = there; });
  self.for_own_cells(from.row_stride, [&](int row, int column) {
    if (row >= rows) *Slice::at(to, row, column) = 0;
  });
}

/// After the slices come a few blocks with a thread for each member. Its update takes microseconds to work out.
template <class Math>
__global__ void __launch_bounds__(kThreads, 2) row_kernel(const __grid_constant__ RowPass launch) {
  const Slice self(launch, ceil_div(launch.pass.rows, launch.slicing.rows));
  if (const size_t slices = launch.pass.count * ceil_div(launch.pass.rows, self.height()); blockIdx.x >= slices) {
    const size_t index = (blockIdx.x - slices) * kThreads + threadIdx.x;
    if (index < launch.pass.count) plan_step(launch, index);
    return;
  }
  const Batch batch = batch_in(launch, self.task());
  if (self.first_row() >= batch.size) return;
  const auto rows = static_cast<int>(smaller<uint32_t>(batch.size - self.first_row(), self.height()));
  const bool to_inputs = launch.batch.input_gradients.data != nullptr;
  const int depth = launch.depth;

  WeightStream stream = arrive(self, batch, rows, self.has_tape() ? 2 * depth - (to_inputs ? 0 : 1) : depth);
  for (int index = 0; index < depth; ++index) forward<Math>(self, stream, index);
  if (!is_open(launch)) {
    score(self, batch.size, rows);
  } else if (self.has_tape()) {
    take(self, self.values_of(depth - 1), launch.batch.outputs, rows);
  } else {
    give(self, self.values_of(depth - 1), launch.batch.outputs, rows);
  }
  if (!self.has_tape()) return;

  __syncthreads();
  for (int index = depth - 1; index >= 0; --index) backward<Math>(self, stream, index, index > 0 || to_inputs);
  if (to_inputs) give(self, self.inputs_of(0), launch.batch.input_gradients, rows);
}

}  // namespace

void pass_rows(const RowPass& rows, Queue queue) {
  const auto kernel = queue.tf32 ? row_kernel<Tf32> : row_kernel<Fp32>;
  allow_shared_memory(kernel, queue.shared_limit);
  const Pass& pass = rows.pass;
  const size_t blocks = pass.count * ceil_div(pass.rows, rows.slicing.rows) + ceil_div(pass.count, kThreads);
  launch(kernel, {.x = blocks, .threads = kThreads, .shared_bytes = rows.slicing.shared_floats * sizeof(float)},
         queue.stream, rows);
}

}  // namespace manyfit::cuda::sliced
