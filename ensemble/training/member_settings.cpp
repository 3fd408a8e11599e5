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

/// Only numbers are ever scaled, and they come first.
void absorb_input_scaling(std::span<const Rescale> numbers, const Layer& layer, std::span<float> weights) {
  if (layer.kind == LayerKind::scale) {
    const std::span own = weights.subspan(layer.weight);
    for (size_t i = 0; i < numbers.size(); ++i) {
      const double factor = 1 + double{layer.gain} * own[i];
      own[i] = static_cast<float>((factor * numbers[i].scale - 1) / layer.gain);
      own[layer.inputs + i] += static_cast<float>(factor * numbers[i].shift);
    }
    return;
  }
  for (size_t unit = 0; unit < static_cast<size_t>(layer.outputs); ++unit) {
    double bias = weights[layer.bias + unit];
    for (size_t input = 0; float& weight : weights.subspan(layer.weight + unit * layer.inputs, numbers.size())) {
      bias += double{weight} * numbers[input].shift;
      weight *= numbers[input++].scale;
    }
    weights[layer.bias + unit] = static_cast<float>(bias);
  }
}

void absorb_target_scaling(std::span<const Rescale> y, const Objective& objective, const Layer& last,
                           std::span<float> weights) {
  const auto targets = static_cast<size_t>(objective.targets(last.outputs));
  for (size_t unit = 0; unit < static_cast<size_t>(last.outputs); ++unit) {
    const Rescale target = y[unit % targets];
    float& bias = weights[last.bias + unit];
    if (objective.loss == Loss::gaussian && unit >= targets) break;  // its scale is always the model's
    if (has_log_link(objective.loss)) {
      bias += (objective.offset ? y.back().shift : 0) - std::log(target.scale);
      continue;
    }
    for (float& weight : weights.subspan(last.weight + unit * last.inputs, last.inputs)) weight /= target.scale;
    bias = (bias - target.shift) / target.scale;
  }
}

}  // namespace

Network network_of(const Options& options, int id, const Features& features) {
  return Blueprint{.inputs = features.input_counts(),
                   .category_embedding = features.category_embedding,
                   .clips_inputs = features.scale == Scale::smooth,
                   .periodic = options.periodic[id],
                   .learned_scale = static_cast<float>(options.learned_scale[id]),
                   .hidden = options.hidden[id],
                   .activation = parse_choice<Activation>("--activation", options.activation[id]),
                   .norm = parse_choice<Norm>("--norm", options.norm[id]),
                   .block = parse_choice<Block>("--block", options.block[id]),
                   .outputs = static_cast<int>(features.outputs())}
      .build();
}

Member member_of(const Options& options, int id, const Split& split) {
  Member member{.random = {options.seed, static_cast<uint32_t>(id)},
                .dropout = options.dropout[id],
                .batch_size = std::min<uint32_t>(options.batch_size[id], std::max<size_t>(split.train.size(), 1)),
                .shuffle = !options.no_shuffle,
                .train = view_of(split.train),
                .valid = view_of(split.halved),
                .rescale = split.rescale.empty() ? nullptr : split.rescale.data(),
                .row_weight = split.row_weight,
                .first_half = split.first_half};
  member.optimizer = {.kind = parse_choice<OptimizerKind>("--optimizer", options.optimizer[id]),
                      .lr = options.lr[id],
                      .weight_decay = options.weight_decay[id],
                      .momentum = options.momentum[id],
                      .beta1 = options.beta1[id],
                      .beta2 = options.beta2[id],
                      .epsilon = options.epsilon[id],
                      .clip = options.clip[id],
                      .schedule = schedule_of(options, id, member.steps_per_epoch())};
  member.dropout_fade =
      std::llround(options.dropout_fade[id] * static_cast<double>(member.optimizer.schedule.total_steps));
  return member;
}

void absorb_scaling(std::span<const Rescale> rescale, const Network& network, const Features& features,
                    std::span<float> weights) {
  const std::vector<Layer>& layers = network.layers();
  absorb_input_scaling(rescale.first(features.input_counts().numbers),
                       layers[layers[0].kind == LayerKind::lookup ? 1 : 0], weights);
  if (features.task == Task::regression)
    absorb_target_scaling(rescale.subspan(network.inputs()), features.objective, layers.back(), weights);
}

}  // namespace manyfit
