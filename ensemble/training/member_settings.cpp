#include "ensemble/training/member_settings.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/names.hpp"

namespace manyfit {
namespace {

Schedule schedule_of(const Options& options, int id, int64_t steps_per_epoch) {
  const int epochs = options.epochs[id];
  const int decay_every = options.decay_every[id] > 0 ? options.decay_every[id] : (epochs - 1) / 3 + 1;
  return {.kind = parse_choice<ScheduleKind>("--schedule", options.schedule[id]),
          .total_steps = epochs * steps_per_epoch,
          .warmup_steps = std::llround(std::min(options.warmup[id], 2e9) * static_cast<double>(steps_per_epoch)),
          .decay_steps = std::max<int64_t>(1, decay_every * steps_per_epoch),
          .decay_factor = options.decay_factor[id]};
}

}  // namespace

Network network_of(const Options& options, int id, size_t inputs, size_t outputs) {
  return Network::perceptron(static_cast<int>(inputs), options.hidden[id], static_cast<int>(outputs),
                             parse_choice<Activation>("--activation", options.activation[id]));
}

Member member_of(const Options& options, int id, const Split& split) {
  Member member{.random = {options.seed, static_cast<uint32_t>(id)},
                .dropout = options.dropout[id],
                .batch_size = std::min<uint32_t>(options.batch_size[id], std::max<size_t>(split.train.size(), 1)),
                .shuffle = !options.no_shuffle,
                .train = view_of(split.train),
                .valid = view_of(split.valid),
                .rescale = split.rescale.empty() ? nullptr : split.rescale.data()};
  member.optimizer = {.kind = parse_choice<OptimizerKind>("--optimizer", options.optimizer[id]),
                      .lr = options.lr[id],
                      .weight_decay = options.weight_decay[id],
                      .momentum = options.momentum[id],
                      .beta1 = options.beta1[id],
                      .beta2 = options.beta2[id],
                      .epsilon = options.epsilon[id],
                      .clip = options.clip[id],
                      .schedule = schedule_of(options, id, member.steps_per_epoch())};
  return member;
}

void absorb_scaling(std::span<const Rescale> rescale, const Network& network, Task task, std::span<float> weights) {
  const Layer& first = network.layers().front();
  for (size_t unit = 0; unit < static_cast<size_t>(first.outputs); ++unit) {
    double bias = weights[first.bias + unit];
    for (size_t input = 0; float& weight : weights.subspan(first.weight + unit * first.inputs, first.inputs)) {
      bias += double{weight} * rescale[input].shift;
      weight *= rescale[input++].scale;
    }
    weights[first.bias + unit] = static_cast<float>(bias);
  }
  const Layer& last = network.layers().back();
  for (size_t unit = 0; task == Task::regression && unit < static_cast<size_t>(last.outputs); ++unit) {
    const Rescale target = rescale[first.inputs + unit];
    for (float& weight : weights.subspan(last.weight + unit * last.inputs, last.inputs)) weight /= target.scale;
    weights[last.bias + unit] = (weights[last.bias + unit] - target.shift) / target.scale;
  }
}

BackendRequest backend_request(const Options& options) { return {options.devices, options.engine, options.precision}; }

}  // namespace manyfit
