#include <algorithm>

#include "lib/engine/cuda/common/state_kernels.hpp"
#include "lib/engine/cuda/common/threads.cuh"
#include "lib/engine/cuda/common/vector_math.cuh"
#include "lib/engine/cuda/runtime/launch.cuh"

namespace manyfit::cuda {
namespace {

constexpr int kThreads = 256;
constexpr size_t kMaxBlocksPerVector = 4096;

/// Members along x, and each one's quads shared among the blocks along y.
Grid over_vectors(size_t members, Vectors vectors, size_t max_blocks = kMaxBlocksPerVector) {
  const size_t quads = vectors.stride / 4;
  const auto threads = static_cast<int>(std::min<size_t>(kThreads, round_up(quads, kWarp)));
  return {.x = members, .y = std::min(ceil_div(quads, 2 * kThreads), max_blocks), .threads = threads};
}

/// Calls `work` with the index of each quad that falls to this thread of such a grid.
template <class Work>
__device__ void for_own_quads(Vectors vectors, Work work) {
  const size_t stride = size_t{4} * gridDim.y * blockDim.x;
  for (size_t i = size_t{4} * (blockIdx.y * blockDim.x + threadIdx.x); i < vectors.stride; i += stride) work(i);
}

__global__ void sum_squares(const OptimizerStep step) {
  const MemberTask& task = step.tasks[blockIdx.x];
  if (task.member.optimizer.clip <= 0) return;
  const float* gradient = step.state.gradient[task.position];
  double sum = 0;
  for_own_quads(step.state.gradient, [&](size_t i) { sum += squared_norm(load<4>(gradient + i)); });
  sum = Team::block().sum(sum, reinterpret_cast<double*>(shared_memory()));
  if (threadIdx.x == 0) step.norm_parts[size_t{blockIdx.x} * kNormParts + blockIdx.y] = sum;
}

struct Preparation {
  OptimizerStep step;
  size_t norm_parts;
};

/// A thread for each member. The schedule and the bias corrections are in double, and too slow to repeat in each block.
__global__ void prepare_updates(const Preparation preparation) {
  const OptimizerStep& step = preparation.step;
  const size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= step.count) return;
  MemberTask& task = step.tasks[index];
  Member& member = task.member;
  double norm = 0;
  if (member.optimizer.clip > 0) {
    for (size_t part = 0; part < preparation.norm_parts; ++part) norm += step.norm_parts[index * kNormParts + part];
  }
  if (step.groups == 0) step.updates[index] = for_padded_vectors(update_at(member.optimizer, member.step, norm));
  for (size_t group = 0; group < step.groups; ++group) {
    const Optimizer optimizer = task.groups[group].applied_to(member.optimizer);
    step.updates[index * step.groups + group] = for_padded_vectors(update_at(optimizer, member.step, norm));
  }
  if (step.in_segment) {
    member.finish_step(member.next_batch(), task.loss);
    task.loss = {};
  }
}

__global__ void update_parameters(const OptimizerStep step) {
  const State& state = step.state;
  const size_t position = step.tasks[blockIdx.x].position;
  const Update<float>* updates = step.updates + blockIdx.x * (step.groups > 0 ? step.groups : 1);
  const Update<float> update = *updates;
  const Trainable member{state.weights[position], state.first_moment[position], state.second_moment[position]};
  float* gradient = state.gradient[position];
  for_own_quads(state.weights, [&](size_t i) {
    const bool is_whole = i + 4 <= step.trained && step.groups == 0;
    if (is_whole) {
      auto parameters = Parameters<4>::read(member, i);
      parameters.step(update, load<4>(gradient + i));
      parameters.write(member, i);
    }
    for (size_t rest = i; !is_whole && rest < i + 4 && rest < step.trained; ++rest) {
      auto parameter = Parameters<1>::read(member, rest);
      parameter.step(step.groups > 0 ? updates[step.group_of[rest]] : update, load<1>(gradient + rest));
      parameter.write(member, rest);
    }
    if (!step.in_segment) store(gradient + i, Quad{});
  });
}

__global__ void renew_averages(const OptimizerStep step) {
  const MemberTask& task = step.tasks[blockIdx.x];
  const Averaging<float> averaged(task.member.optimizer, task.member.step - (step.in_segment ? 1 : 0));
  const float* weights = step.state.weights[task.position];
  float* average = step.state.average[task.position];
  for_own_quads(step.state.weights, [&](size_t first) {
    for (size_t i = first; i < first + 4; ++i)
      average[i] = i < step.trained ? averaged(average[i], weights[i]) : weights[i];
  });
}

template <bool kSwap>
__global__ void move_vectors(const VectorPairs vectors) {
  const PositionPair pair = vectors.pairs[blockIdx.x];
  float* first = vectors.first[pair.first];
  float* second = vectors.second[pair.second];
  for_own_quads(vectors.first, [&](size_t i) {
    const Quad moved = load<4>(first + i);
    if constexpr (kSwap) store(first + i, load<4>(second + i));
    store(second + i, moved);
  });
}

}  // namespace

void take_optimizer_step(const OptimizerStep& step, cudaStream_t stream) {
  Grid norms = over_vectors(step.count, step.state.gradient, kNormParts);
  norms.shared_bytes = Team::kSumBytes;
  if (step.clips) launch(sum_squares, norms, stream, step);
  launch(prepare_updates, {.x = ceil_div(step.count, kWarp), .threads = kWarp}, stream, Preparation{step, norms.y});
  launch(update_parameters, over_vectors(step.count, step.state.weights), stream, step);
  if (step.state.average.data != nullptr)
    launch(renew_averages, over_vectors(step.count, step.state.weights), stream, step);
}

void copy_vectors(const VectorPairs& pairs, cudaStream_t stream) {
  launch(move_vectors<false>, over_vectors(pairs.count, pairs.first), stream, pairs);
}

void swap_vectors(const VectorPairs& pairs, cudaStream_t stream) {
  launch(move_vectors<true>, over_vectors(pairs.count, pairs.first), stream, pairs);
}

}  // namespace manyfit::cuda
