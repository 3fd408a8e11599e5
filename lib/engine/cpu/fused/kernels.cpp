// Compiled once for each instruction set, with MANYFIT_ISA as its name.
#include "lib/engine/cpu/fused/kernels.hpp"

#include "lib/engine/cpu/fused/pass.hpp"
#include "lib/engine/cpu/fused/row_reader.hpp"
#include "lib/engine/cpu/fused/shallow/shallow_pass.hpp"

namespace manyfit::cpu::MANYFIT_ISA {
namespace {

/// The weight of `count` rows from `first`, however many they are.
double weigh(const Assignment& work, RowReader& reader, uint32_t first, uint32_t count) {
  if (!work.objective.weighted) return count;
  const int targets = work.objective.targets(work.outputs);
  double weight = 0;
  for (uint32_t done = 0; done < count; done += kChunk) {
    const auto rows = static_cast<int>(smaller<uint32_t>(count - done, kChunk));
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

void apply_stretch(const Assignment& work, float* gradient, size_t begin, size_t end, const Update<double>& update) {
  constexpr size_t kPiece = 2048;
  const GradientSink sink(work, update.as<float>());
  const auto pieces = static_cast<int>((end - begin + kPiece - 1) / kPiece);
  parallel_for(work.threads, 16 * (end - begin), pieces, [&](int first, int last, int /*part*/) {
    for (size_t offset = begin + first * kPiece; offset < begin + last * kPiece; offset += kPiece) {
      const size_t count = smaller(kPiece, end - offset);
      sink.take(offset, gradient + offset, count);
      __builtin_memset(gradient + offset, 0, count * sizeof(float));
    }
  });
}

/// The second of two passes. It leaves the gradient cleared.
void apply_whole(const Assignment& work, float* gradient) {
  const Member& member = *work.member;
  const double norm = member.optimizer.clip > 0 ? squared_norm(gradient, work.parameters) : 0;
  if (work.stretches == nullptr)
    return apply_stretch(work, gradient, 0, work.parameters, update_at(member.optimizer, member.step, norm));
  for (size_t begin = 0, i = 0; begin < work.parameters; begin = work.stretches[i++].end) {
    const Optimizer optimizer = work.groups[work.stretches[i].group].applied_to(member.optimizer);
    apply_stretch(work, gradient, begin, work.stretches[i].end, update_at(optimizer, member.step, norm));
  }
}

/// After a step that has not been counted yet.
void renew_average(const Assignment& work) {
  const Averaging<float> averaged(work.member->optimizer, work.member->step);
  float* average = work.average;
  const float* weights = work.weights;
  for (size_t i = 0, count = work.parameters; i < count; ++i) average[i] = averaged(average[i], weights[i]);
  __builtin_memcpy(average + work.parameters, weights + work.parameters,
                   (work.length - work.parameters) * sizeof(float));
}

size_t workspace_size(const Assignment& work) {
  return larger(Layout(work).size, ShallowPass::takes(work) ? ShallowPass::workspace_size(work) : 0);
}

template <class AnyPass>
[[gnu::noinline]] void take_steps(AnyPass pass, int64_t steps) {
  const Assignment& work = pass.work();
  Member& member = *work.member;
  const bool two_passes =
      member.optimizer.clip > 0 || work.stretches != nullptr || !pass.takes_at_once(member.batch_size);
  if (two_passes) __builtin_memset(work.gradient, 0, work.parameters * sizeof(float));

  RowReader reader(work, member.train);
  for (int64_t epoch = -1; steps > 0; --steps) {
    const Batch batch = member.next_batch();
    if (batch.epoch != epoch && member.shuffle) reader.shuffle(member.order(batch.epoch));
    epoch = batch.epoch;
    const GradientSink sink = two_passes ? GradientSink(work.gradient)
                                         : GradientSink(work, update_at(member.optimizer, member.step).as<float>());
    const double weight = weigh(work, reader, batch.first, batch.size);
    const LossSum loss{pass.learn(reader, batch, static_cast<float>(member.loss_scale(batch.size)), sink), weight};
    if (two_passes) apply_whole(work, work.gradient);
    if (member.optimizer.average > 0) renew_average(work);
    member.finish_step(batch, loss);
  }
}

void advance(const Assignment& work, int64_t steps) {
  const bool averages = work.member->optimizer.average > 0;
  // That pass has the weights in an order of its own, which neither groups nor an average know.
  if (ShallowPass::takes(work) && ShallowPass::takes(*work.member) && work.stretches == nullptr && !averages) {
    take_steps(ShallowPass(work), steps);
  } else {
    take_steps(Pass(work), steps);
  }
  if (work.average != nullptr && !averages) renew_average(work);
}

LossSum validate(const Assignment& work) {
  const Rows valid = work.member->validation_rows();
  if (valid.count == 0) return {};
  RowReader reader(work, valid);
  const double weight = weigh(work, reader, 0, valid.count);
  return {Pass(work).learn(reader, {0, 0, valid.count}, 0, GradientSink(work.gradient)), weight};
}

void forward(const Assignment& work, const Numbers& x, size_t batch_rows, RowRange rows, float* outputs) {
  Pass(work).run({.x = x, .output = outputs}, batch_rows, rows, GradientSink(work.gradient));
}

void backward(const Assignment& work, const Numbers& x, size_t rows, const float* output_gradient,
              float* input_gradient) {
  Pass(work).run({.x = x, .output_gradient = output_gradient, .input_gradient = input_gradient}, rows, {0, rows},
                 work.outlets != nullptr ? GradientSink(work.outlets) : GradientSink(work.gradient));
}

double accumulate(const Assignment& work, const BatchShard& shard) {
  if (shard.rows.count == 0) return 0;
  RowReader reader(work, shard.rows);
  return Pass(work, shard.places)
      .learn(reader, {0, 0, shard.rows.count}, static_cast<float>(shard.scale), GradientSink(work.gradient));
}

void apply(const Assignment& work) {
  apply_whole(work, work.gradient);
  if (work.average != nullptr) renew_average(work);
  ++work.member->step;
}

#ifdef __AVX2__
constexpr int kGeneratedLanes = kLanes;
#else
constexpr int kGeneratedLanes = 0;
#endif

}  // namespace

extern const Kernels kKernels{MANYFIT_ISA_NAME, kGeneratedLanes, workspace_size, advance, validate,
                              forward,          backward,        accumulate,     apply};

}  // namespace manyfit::cpu::MANYFIT_ISA
