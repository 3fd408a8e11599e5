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

}  // namespace

Member engine_member(const MemberSettings& settings, int id, const Split& split) {
  const std::span<const Rescale> rescale = split.rescale(settings.needs.channels);
  Member member{.random = {settings.seed, static_cast<uint32_t>(id)},
                .dropout = settings.dropout,
                .batch_size = std::min<uint32_t>(settings.batch_size, std::max<size_t>(split.train.size(), 1)),
                .shuffle = !settings.no_shuffle,
                .train = view_of(split.train),
                .valid = view_of(split.halved),
                .rescale = rescale.empty() ? nullptr : rescale.data(),
                .row_weight = split.row_weight,
                .first_half = split.first_half,
                .drops_last = settings.drops_last(split.train.size())};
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

}  // namespace manyfit
