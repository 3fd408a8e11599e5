#include "ensemble/training/loop/engine_member.hpp"

#include <algorithm>
#include <cmath>

namespace manyfit {
namespace {

Schedule schedule_of(const MemberSettings& settings, int64_t steps_per_epoch) {
  const int epochs = settings.epochs;
  const int decay_every = settings.decay_every > 0 ? settings.decay_every : (epochs - 1) / 3 + 1;
  return {.kind = settings.schedule,
          .total_steps = epochs * steps_per_epoch,
          .warmup_steps = std::llround(std::min(settings.warmup, 2e9) * static_cast<double>(steps_per_epoch)),
          .decay_steps = std::max<int64_t>(1, decay_every * steps_per_epoch),
          .decay_factor = settings.decay_factor};
}

/// Only numbers are ever scaled, and they come first.
void absorb_input_scaling(std::span<const Rescale> numbers, const LayerKernel& layer, std::span<float> weights) {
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

void absorb_target_scaling(std::span<const Rescale> y, const Objective& objective, const LayerKernel& last,
                           std::span<float> weights) {
  const auto targets = static_cast<size_t>(objective.targets(last.outputs));
  for (size_t unit = 0; unit < static_cast<size_t>(last.outputs); ++unit) {
    const Rescale target = y[unit % targets];
    float& bias = weights[last.bias + unit];
    if (objective.link() == Link::variance && unit >= targets) break;  // its scale is always the model's
    if (has_log_link(objective.loss)) {
      bias += (objective.offset ? y.back().shift : 0) - std::log(target.scale);
      continue;
    }
    for (float& weight : weights.subspan(last.weight + unit * last.inputs, last.inputs)) weight /= target.scale;
    bias = (bias - target.shift) / target.scale;
  }
}

}  // namespace

Member engine_member(const MemberSettings& settings, int id, const Split& split) {
  Member member{.random = {settings.seed, static_cast<uint32_t>(id)},
                .dropout = settings.dropout,
                .batch_size = std::min<uint32_t>(settings.batch_size, std::max<size_t>(split.train.size(), 1)),
                .shuffle = !settings.no_shuffle,
                .train = view_of(split.train),
                .valid = view_of(split.halved),
                .rescale = split.rescale.empty() ? nullptr : split.rescale.data(),
                .row_weight = split.row_weight,
                .first_half = split.first_half};
  member.optimizer = {.kind = settings.optimizer,
                      .lr = settings.lr,
                      .weight_decay = settings.weight_decay,
                      .momentum = settings.momentum,
                      .beta1 = settings.beta1,
                      .beta2 = settings.beta2,
                      .epsilon = settings.epsilon,
                      .clip = settings.clip,
                      .schedule = schedule_of(settings, member.steps_per_epoch()),
                      .average = settings.average};
  member.dropout_fade =
      std::llround(settings.dropout_fade * static_cast<double>(member.optimizer.schedule.total_steps));
  return member;
}

void absorb_scaling(std::span<const Rescale> rescale, const Network& network, const TrainingData& data,
                    std::span<float> weights) {
  const std::vector<LayerKernel>& layers = network.chain()->layers;
  absorb_input_scaling(rescale.first(data.scaled_inputs), layers[layers[0].kind == LayerKind::lookup ? 1 : 0], weights);
  if (!classifies(data.objective.loss))
    absorb_target_scaling(rescale.subspan(network.inputs()), data.objective, layers.back(), weights);
}

}  // namespace manyfit
