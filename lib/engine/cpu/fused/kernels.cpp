// Compiled once for each instruction set, with MANYFIT_ISA as its name.
#include "lib/engine/cpu/fused/kernels.hpp"

#include "lib/engine/cpu/fused/pass.hpp"

namespace manyfit::cpu::MANYFIT_ISA {
namespace {

int rows_in_chunk(size_t first, size_t rows) { return static_cast<int>(smaller<size_t>(rows - first, kChunk)); }

/// The dataset's rows at `count` places of an epoch, from `first`. Without an order they come as they are listed.
void look_up(Rows rows, const Permutation* order, uint32_t first, int count, uint32_t (&numbers)[kChunk]) {
  if (order != nullptr) {
    const Permutation shuffle = *order;
    uint32_t largest = 0;
    for (int i = 0; i < count; ++i) largest = larger(largest, numbers[i] = shuffle.jump(first + i));
    for (int i = 0; largest >= rows.count && i < count; ++i) numbers[i] = shuffle.settle(numbers[i]);
  } else {
    for (int i = 0; i < count; ++i) numbers[i] = first + i;
  }
  for (int i = 0; rows.list != nullptr && i < count; ++i) numbers[i] = rows.list[numbers[i]];
}

/// The weight of those rows, however many they are.
double weigh(const Assignment& work, Rows rows, const Permutation* order, uint32_t first, uint32_t count) {
  if (!work.objective.weighted) return count;
  const int targets = work.objective.targets(work.layers[work.depth - 1].outputs);
  double weight = 0;
  for (uint32_t place = first; place < first + count; ++place) {
    const size_t row = rows[order != nullptr ? (*order)(place) : place];
    weight += work.objective.weight_of(work.data.y + row * work.data.y_columns, targets);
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
  share(work.threads, 16 * work.parameters, pieces, [&](int first, int last, int /*part*/) {
    for (size_t offset = first * kPiece; offset < last * kPiece; offset += kPiece) {
      const size_t count = smaller(kPiece, work.parameters - offset);
      sink.take(offset, gradient + offset, count);
      __builtin_memset(gradient + offset, 0, count * sizeof(float));
    }
  });
}

size_t workspace_size(const Assignment& work) { return Layout(work).size; }

void advance(const Assignment& work, int64_t steps) {
  Member& member = *work.member;
  Pass pass(work, true);
  const bool two_passes = member.optimizer.clip > 0 || member.batch_size > kChunk;
  if (two_passes) __builtin_memset(pass.spare_gradient(), 0, work.parameters * sizeof(float));

  uint32_t numbers[kChunk];
  Permutation order = member.order(member.next_batch().epoch);
  for (; steps > 0; --steps) {
    const Batch batch = member.next_batch();
    if (batch.first == 0) order = member.order(batch.epoch);
    const GradientSink sink = two_passes ? GradientSink(pass.spare_gradient())
                                         : GradientSink(work, update_at(member.optimizer, member.step).as<float>());
    const Permutation* shuffle = member.shuffle ? &order : nullptr;
    LossSum loss{0, weigh(work, member.train, shuffle, batch.first, batch.size)};
    for (uint32_t first = 0; first < batch.size; first += kChunk) {
      const int rows = rows_in_chunk(first, batch.size);
      look_up(member.train, shuffle, batch.first + first, rows, numbers);
      pass.load_from_dataset(numbers, first, rows);
      pass.forward();
      loss.sum += pass.take_loss(static_cast<float>(share_of(loss.weight)));
      pass.backward(sink, false);
    }
    if (two_passes) apply_whole(work, pass.spare_gradient());
    member.finish_step(batch, loss);
  }
}

LossSum validate(const Assignment& work) {
  const Rows valid = work.member->valid;
  Pass pass(work, false);
  LossSum loss{0, weigh(work, valid, nullptr, 0, valid.count)};
  uint32_t numbers[kChunk];
  for (uint32_t first = 0; first < valid.count; first += kChunk) {
    const int rows = rows_in_chunk(first, valid.count);
    look_up(valid, nullptr, first, rows, numbers);
    pass.load_from_dataset(numbers, first, rows);
    pass.forward();
    loss.sum += pass.take_loss(0);
  }
  return loss;
}

void forward(const Assignment& work, const float* x, size_t first_row, size_t rows, bool training, float* outputs) {
  Pass pass(work, training);
  for (size_t first = 0; first < rows; first += kChunk) {
    pass.load_inputs(x + first * work.layers[0].inputs, nullptr, first_row + first, rows_in_chunk(first, rows));
    pass.forward();
    pass.store_outputs(outputs + first * work.layers[work.depth - 1].outputs);
  }
}

void backward(const Assignment& work, const float* x, size_t rows, const float* output_gradient,
              float* input_gradient) {
  Pass pass(work, true);
  for (size_t first = 0; first < rows; first += kChunk) {
    pass.load_inputs(x + first * work.layers[0].inputs, nullptr, first, rows_in_chunk(first, rows));
    pass.forward();
    pass.load_output_gradient(output_gradient + first * work.layers[work.depth - 1].outputs);
    pass.backward(GradientSink(work.gradient), input_gradient != nullptr);
    if (input_gradient != nullptr) pass.store_input_gradient(input_gradient + first * work.layers[0].inputs);
  }
}

double accumulate(const Assignment& work, const Portion& portion) {
  Pass pass(work, true);
  double loss = 0;
  uint32_t numbers[kChunk];
  for (uint32_t first = 0; first < portion.rows.count; first += kChunk) {
    const int rows = rows_in_chunk(first, portion.rows.count);
    look_up(portion.rows, nullptr, first, rows, numbers);
    pass.load_from_dataset(numbers, first, rows);
    pass.move_to_places(portion.places + first);
    pass.forward();
    loss += pass.take_loss(static_cast<float>(portion.scale));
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
