// Compiled once for each instruction set, with MANYFIT_ISA as its name.
#include "lib/engine/cpu/fused/kernels.hpp"

#include "lib/engine/cpu/fused/pass.hpp"
#include "lib/engine/cpu/fused/row_reader.hpp"
#include "lib/engine/cpu/fused/shallow/shallow_pass.hpp"

namespace manyfit::cpu::MANYFIT_ISA {
namespace {

int rows_in_chunk(size_t first, size_t rows, size_t most = kChunk) {
  return static_cast<int>(smaller(rows - first, most));
}

/// The weight of `count` rows from `first`, however many they are.
double weigh(const Assignment& work, RowReader& reader, uint32_t first, uint32_t count) {
  if (!work.objective.weighted) return count;
  const int targets = work.objective.targets(work.layers[work.depth - 1].outputs);
  double weight = 0;
  for (uint32_t done = 0; done < count; done += kChunk) {
    const int rows = rows_in_chunk(done, count);
    const uint32_t* numbers = reader.at(first + done, rows);
    for (int i = 0; i < rows; ++i) {
      weight += work.objective.weight_of(work.data.y + size_t{numbers[i]} * work.data.y_columns, targets);
    }
  }
  return weight;
}

double squared_norm(const float* values, size_t count) {
  constexpr size_t kBlock = size_t{64} * kLanes;  // few enough terms for a float32 sum
  double total = 0;
  size_t i = 0;
  while (i + kLanes <= count) {
    Vec sum(0);
    for (const size_t end = smaller(i + kBlock, count); i + kLanes <= end; i += kLanes) {
      sum = mul_add(Vec::load(values + i), Vec::load(values + i), sum);
    }
    total += sum_of_lanes(sum);
  }
  for (; i < count; ++i) total += values[i] * values[i];
  return total;
}

/// The second of two passes. It leaves the gradient cleared.
void apply_whole(const Assignment& work, float* gradient) {
  constexpr size_t kPiece = 2048;
  const Member& member = *work.member;
  const double norm = member.optimizer.clip > 0 ? squared_norm(gradient, work.parameters) : 0;
  const GradientSink sink(work, update_at(member.optimizer, member.step, norm).as<float>());
  const auto pieces = static_cast<int>((work.parameters + kPiece - 1) / kPiece);
  parallel_for(work.threads, 16 * work.parameters, pieces, [&](int first, int last, int /*part*/) {
    for (size_t offset = first * kPiece; offset < last * kPiece; offset += kPiece) {
      const size_t count = smaller(kPiece, work.parameters - offset);
      sink.take(offset, gradient + offset, count);
      __builtin_memset(gradient + offset, 0, count * sizeof(float));
    }
  });
}

size_t workspace_size(const Assignment& work) {
  return larger(Layout(work).size, ShallowPass::takes(work) ? ShallowPass::workspace_size(work) : 0);
}

template <class AnyPass>
[[gnu::noinline]] void take_steps(AnyPass pass, int64_t steps) {
  const Assignment& work = pass.work();
  Member& member = *work.member;
  const bool two_passes = member.optimizer.clip > 0 || member.batch_size > AnyPass::kMostRows;
  if (two_passes) __builtin_memset(work.gradient, 0, work.parameters * sizeof(float));

  RowReader reader(work, member.train);
  for (int64_t epoch = -1; steps > 0; --steps) {
    const Batch batch = member.next_batch();
    if (batch.epoch != epoch && member.shuffle) reader.shuffle(member.order(batch.epoch));
    epoch = batch.epoch;
    const GradientSink sink = two_passes ? GradientSink(work.gradient)
                                         : GradientSink(work, update_at(member.optimizer, member.step).as<float>());
    LossSum loss{0, weigh(work, reader, batch.first, batch.size)};
    const auto scale = static_cast<float>(member.loss_scale(batch.size));
    for (uint32_t first = 0; first < batch.size; first += AnyPass::kMostRows) {
      const int rows = rows_in_chunk(first, batch.size, AnyPass::kMostRows);
      const uint32_t* numbers = reader.at(batch.first + first, rows);
      reader.prefetch(batch.first + first + rows, rows);
      loss.sum += pass.learn(numbers, first, rows, scale, sink);
    }
    if (two_passes) apply_whole(work, work.gradient);
    member.finish_step(batch, loss);
  }
}

void advance(const Assignment& work, int64_t steps) {
  if (ShallowPass::takes(work) && ShallowPass::takes(*work.member)) return take_steps(ShallowPass(work), steps);
  take_steps(Pass(work, true), steps);
}

LossSum validate(const Assignment& work) {
  const Rows valid = work.member->validation_rows();
  Pass pass(work, false);
  RowReader reader(work, valid);
  LossSum loss{0, weigh(work, reader, 0, valid.count)};
  for (uint32_t first = 0; first < valid.count; first += kChunk) {
    const int rows = rows_in_chunk(first, valid.count);
    pass.load_from_dataset(reader.at(first, rows), first, rows);
    pass.forward();
    loss.sum += pass.loss(0);
  }
  return loss;
}

void forward(const Assignment& work, const float* x, size_t first_row, size_t rows, bool training, float* outputs) {
  Pass pass(work, training);
  for (size_t first = 0; first < rows; first += kChunk) {
    pass.load_inputs(x + first * work.layers[0].inputs, kInOrder.rows, first_row + first, rows_in_chunk(first, rows));
    pass.forward();
    pass.store_outputs(outputs + first * work.layers[work.depth - 1].outputs);
  }
}

void backward(const Assignment& work, const float* x, size_t rows, const float* output_gradient,
              float* input_gradient) {
  Pass pass(work, true);
  for (size_t first = 0; first < rows; first += kChunk) {
    pass.load_inputs(x + first * work.layers[0].inputs, kInOrder.rows, first, rows_in_chunk(first, rows));
    pass.forward();
    pass.load_output_gradient(output_gradient + first * work.layers[work.depth - 1].outputs);
    pass.backward(GradientSink(work.gradient), input_gradient != nullptr);
    if (input_gradient != nullptr) pass.store_input_gradient(input_gradient + first * work.layers[0].inputs);
  }
}

double accumulate(const Assignment& work, const BatchShard& shard) {
  Pass pass(work, true);
  double loss = 0;
  RowReader reader(work, shard.rows);
  for (uint32_t first = 0; first < shard.rows.count; first += kChunk) {
    const int rows = rows_in_chunk(first, shard.rows.count);
    pass.load_from_dataset(reader.at(first, rows), first, rows);
    pass.move_to_places(shard.places + first);
    pass.forward();
    loss += pass.loss(static_cast<float>(shard.scale));
    pass.backward(GradientSink(work.gradient), false);
  }
  return loss;
}

void apply(const Assignment& work) {
  apply_whole(work, work.gradient);
  ++work.member->step;
}

}  // namespace

extern const Kernels kKernels{MANYFIT_ISA_NAME, workspace_size, advance,    validate,
                              forward,          backward,       accumulate, apply};

}  // namespace manyfit::cpu::MANYFIT_ISA
