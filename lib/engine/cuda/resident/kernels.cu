#include "lib/engine/cuda/resident/gradients.cuh"
#include "lib/engine/cuda/resident/kernels.hpp"
#include "lib/engine/cuda/runtime/launch.cuh"
#include "lib/math/loss.hpp"

namespace manyfit::cuda::resident {
namespace {

/// The size of the chunk from row `first` of `total`.
__device__ int chunk_rows(const Resident& self, size_t first, size_t total) {
  return static_cast<int>(smaller<size_t>(total - first, self.layout().rows));
}

__device__ __forceinline__ void load_vector(const Resident& self, Vectors from, float* padded) {
  const float* own = from[self.task().position];
  self.for_each_parameter([&](size_t plain, int index) { padded[index] = own[plain]; });
}

/// Brings in the inputs and targets of the dataset's rows `row_of(0)`, `row_of(1)`, ...
template <class RowOf>
__device__ __forceinline__ void gather(const Resident& self, const Dataset& data, int rows, RowOf row_of) {
  const Team team = self.team();
  uint32_t* numbers = self.row_numbers();
  for (int row = team.rank; row < rows; row += team.size) numbers[row] = row_of(row);
  team.sync();
  const auto source = [&](int row) { return numbers[row]; };
  const int inputs = self.first_layer().layer.inputs;
  self.copy_rows(self.first_layer().inputs, rows, Table::inputs(data, inputs, self.desk().member), source);
  self.copy_rows(self.layout().targets, rows, Table::targets(data, inputs, self.desk().member), source);
  team.sync();
}

__device__ __forceinline__ void take_inputs(const Resident& self, Matrices inputs, size_t first, int rows) {
  self.copy_rows(self.first_layer().inputs, rows, {inputs.row(self.index(), first), inputs.row_stride},
                 [](int row) { return row; });
  self.team().sync();
}

/// Makes the last layer's deltas, with a thread for each row. `gradient_of(row)` points to the gradient by its outputs.
template <class GradientOf>
__device__ __forceinline__ void start_backward(const Resident& self, int rows, GradientOf gradient_of) {
  const Team team = self.team();
  const Region region = self.last_layer().deltas;
  const int outputs = self.last_layer().layer.outputs;
  for (int row = team.rank; row < round_up(rows, kAtomDepth); row += team.size) {
    const float* gradient = row < rows ? gradient_of(row) : nullptr;
    float* deltas = self.at(region, row);
    for (int i = 0; i < outputs; ++i) deltas[i] = row < rows ? deltas[i] * gradient[i] : 0;
  }
  team.sync();
}

/// A row's loss. Its outputs become `weight` times their gradient.
__device__ __forceinline__ float score_row(const Resident& self, Loss loss, int row, float weight) {
  const PlacedLayer& last = self.last_layer();
  const Strided<float> outputs{self.at(last.values, row)};
  const float* y = self.at(self.layout().targets, row);
  return loss == Loss::mse ? losses::MeanOverTargets<losses::Squared>{{}, last.layer.outputs}(outputs, y, weight)
                           : losses::CrossEntropy{last.layer.outputs}(outputs, y, weight);
}

/// Out of line, to keep its double-precision library code away from the registers of the products.
__device__ __attribute__((noinline)) void plan_step(Desk& desk, int ahead, const MemberTask& task) {
  Member member = desk.member;
  member.step += ahead;
  const Batch batch = member.next_batch();
  const Update<float> update = for_padded_vectors(update_at(member.optimizer, member.step));
  const bool last = member.step + 1 >= task.member.step + task.steps;
  desk.steps[ahead] = {member.step, batch, member.order(batch.epoch), update, last};
}

/// Adds the losses of this thread's rows to `loss`.
template <class Math>
__device__ __forceinline__ void take_step(const Resident& self, const Launch& launch, const Step& step, double& loss) {
  // These are read from shared memory at each use: held in registers, they would crowd out the products' operands.
  const Member& member = self.desk().member;
  const uint32_t& size = step.batch.size;
  const auto clips = [&] { return member.optimizer.clip > 0; };
  for (uint32_t first = 0; first < size; first += self.layout().rows) {
    const int rows = chunk_rows(self, first, size);
    gather(self, launch.data, rows,
           [&](int row) { return member.training_row(step.order, step.batch.first + first + row); });
    forward<Math>(self, {rows, first, true, step.number});
    start_backward(self, rows, [&](int row) {
      loss += score_row(self, launch.loss, row, 1 / static_cast<float>(size));
      return self.at(self.last_layer().values, row);
    });
    backward<Math>(self, rows);
    const bool updates = first + rows == size && !clips();
    gradients<Math>(self, rows, {first > 0, updates ? &step.update : nullptr});
  }
  if (clips()) clip_and_update(self, step.update);
}

/// Calls `work(plain, padded)` with each weight and moment of the member, in device memory and where it trains.
template <class Work>
__device__ __forceinline__ void for_each_trainable(const Resident& self, const State& state, Work work) {
  const size_t position = self.task().position;
  const Trainable plain{state.weights[position], state.first_moment[position], state.second_moment[position]};
  const Trainable padded = self.trainable();
  self.for_each_parameter([&](size_t plain_index, int index) { work(plain, plain_index, padded, index); });
}

template <class Math>
__global__ void __launch_bounds__(kMaxThreads, 1) train_kernel(const __grid_constant__ Launch launch) {
  const Resident self(launch);
  if (!self.has_task()) return;
  const Team team = self.team();
  Desk& desk = self.desk();
  self.arrive(true);
  for_each_trainable(self, launch.state, [](Trainable plain, size_t from, Trainable padded, int to) {
    Parameters<1>::read(plain, from).write(padded, to);
  });

  double loss = 0;  // of this thread's rows in the current epoch; the threads' sums meet only at the end
  for (int planned = 0;; planned = (planned + 1) % Desk::kStepsAhead) {
    if (planned == 0) {
      team.sync();
      if (team.rank < Desk::kStepsAhead) plan_step(desk, team.rank, self.task());
      team.sync();
    }
    const Step& step = desk.steps[planned];
    if (step.batch.first == 0 && !self.task().member.sums_across_epochs) loss = 0;
    take_step<Math>(self, launch, step, loss);
    if (team.rank == 0) desk.member.finish_step(step.batch, {0, static_cast<double>(step.batch.size)});
    if (step.last) break;
  }

  for_each_trainable(self, launch.state, [](Trainable plain, size_t to, Trainable padded, int from) {
    Parameters<1>::read(padded, from).write(plain, to);
  });
  loss = team.sum(loss, desk.sums);
  if (team.rank == 0) {
    Member& member = self.task().member;
    member.step = desk.member.step;
    member.epoch_loss = {desk.member.epoch_loss.sum + loss, desk.member.epoch_loss.weight};
  }
}

__device__ __forceinline__ void give_outputs(const Resident& self, Matrices outputs, size_t first, int rows) {
  const Region values = self.last_layer().values;
  const int width = self.last_layer().layer.outputs;
  float* to = outputs.row(self.index(), first);
  for (int i = self.team().rank; i < rows * width; i += self.team().size) {
    to[i] = *self.at(values, i / width, i % width);
  }
}

template <class Math>
__global__ void __launch_bounds__(kMaxThreads, 1) evaluate_kernel(const __grid_constant__ Launch launch) {
  const Resident self(launch);
  if (!self.has_task()) return;
  const Team team = self.team();
  self.arrive(false);
  load_vector(self, launch.state.weights, self.weights());

  const Member& member = self.desk().member;
  const bool validates = launch.losses != nullptr;
  const size_t total = validates ? member.validation_rows().count : launch.batch.rows;
  const size_t chunk = self.layout().rows;
  double loss = 0;
  for (size_t first = blockIdx.y * chunk; first < total; first += gridDim.y * chunk) {
    const int rows = chunk_rows(self, first, total);
    if (validates) {
      gather(self, launch.data, rows,
             [&](int row) { return member.validation_rows()[static_cast<uint32_t>(first) + row]; });
    } else {
      take_inputs(self, launch.batch.inputs, first, rows);
    }
    forward<Math>(self, {rows, static_cast<uint32_t>(first), launch.batch.training, member.step});
    if (validates) {
      for (int row = team.rank; row < rows; row += team.size) loss += score_row(self, launch.loss, row, 0);
    } else {
      give_outputs(self, launch.batch.outputs, first, rows);
    }
  }
  if (!validates) return;
  loss = team.sum(loss, self.desk().sums);
  if (team.rank == 0) launch.losses[static_cast<size_t>(self.index()) * gridDim.y + blockIdx.y] = loss;
}

template <class Math>
__device__ __forceinline__ void give_input_gradients(const Resident& self, Matrices to, size_t first, int rows) {
  backward_layer<Math>(self, 0, rows, [&](auto sums) {
    sums.for_each([&](Pair sum, int row, int input) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if (row < rows && input + i < to.row_stride) to.row(self.index(), first + row)[input + i] = sum.at[i];
      }
    });
  });
}

template <class Math>
__global__ void __launch_bounds__(kMaxThreads, 1) differentiate_kernel(const __grid_constant__ Launch launch) {
  const Resident self(launch);
  if (!self.has_task()) return;
  self.arrive(true);
  load_vector(self, launch.state.weights, self.weights());
  load_vector(self, launch.state.gradient, self.gradient());

  const OpenBatch& batch = launch.batch;
  for (size_t first = 0; first < batch.rows; first += self.layout().rows) {
    const int rows = chunk_rows(self, first, batch.rows);
    take_inputs(self, batch.inputs, first, rows);
    forward<Math>(self, {rows, static_cast<uint32_t>(first), true, self.desk().member.step});
    start_backward(self, rows, [&](int row) { return batch.outputs.row(self.index(), first + row); });
    backward<Math>(self, rows);
    if (batch.input_gradients.data != nullptr) give_input_gradients<Math>(self, batch.input_gradients, first, rows);
    gradients<Math>(self, rows, {true, nullptr});
  }

  float* gradient = launch.state.gradient[self.task().position];
  self.for_each_parameter([&](size_t plain, int index) { gradient[plain] = self.gradient()[index]; });
}

void start(void (*kernel)(Launch), const Launch& arguments, size_t teams, Queue queue) {
  const Layout& layout = arguments.layout;
  allow_shared_memory(kernel, queue.shared_limit);
  const Grid grid{.x = ceil_div<size_t>(arguments.count, layout.teams_per_block),
                  .y = teams,
                  .threads = layout.teams_per_block * layout.team_size,
                  .shared_bytes = sizeof(float) * layout.teams_per_block * layout.shared_floats};
  launch(kernel, grid, queue.stream, arguments);
}

}  // namespace

void train(const Launch& launch, Queue queue) {
  start(queue.tf32 ? train_kernel<Tf32> : train_kernel<Fp32>, launch, 1, queue);
}

void evaluate(const Launch& launch, size_t teams, Queue queue) {
  start(queue.tf32 ? evaluate_kernel<Tf32> : evaluate_kernel<Fp32>, launch, teams, queue);
}

void differentiate(const Launch& launch, Queue queue) {
  start(queue.tf32 ? differentiate_kernel<Tf32> : differentiate_kernel<Fp32>, launch, 1, queue);
}

}  // namespace manyfit::cuda::resident
