#include "ensemble/training/state/flat_state.hpp"

#include "lib/core/fail.hpp"

namespace manyfit {

FlatState flatten(const MemberState& member) {
  const auto numbers = [](auto... all) { return FlatState{static_cast<double>(all)...}; };
  const auto& [first, second] = member.choices;
  return numbers(member.settings->epochs, member.status, member.ended, member.epochs, member.step,
                 member.epoch_loss.sum, member.epoch_loss.weight, member.best_epoch.value_or(0),
                 member.train_loss.value_or(NAN), member.valid_loss.value_or(NAN), member.valid_rows,
                 member.curve.size(), !member.weights.empty(), member.parked.size(), !member.stand_ins.empty(),
                 first.epoch, first.loss, second.epoch, second.loss, member.refit_of ? *member.refit_of + 1 : 0);
}

void restore(MemberState& member, size_t parameters, const FlatState& flat) {
  const auto count = [](double number, double most) {
    if (!(number >= 0 && number <= most)) refuse("A member's record is impossible.");
    return static_cast<int64_t>(number);
  };
  const auto epoch = [&](double number) { return static_cast<int>(count(number, 2e9)); };
  member.status = static_cast<Status>(count(flat.status, static_cast<double>(Status::diverged)));
  member.ended = flat.ended != 0;
  member.epochs = epoch(flat.epochs);
  member.step = count(flat.step, 1e15);
  member.epoch_loss = {flat.epoch_loss_sum, flat.epoch_loss_weight};
  member.best_epoch = epoch(flat.best_epoch) > 0 ? std::optional(epoch(flat.best_epoch)) : std::nullopt;
  member.train_loss = flat.train_loss;
  member.valid_loss = flat.valid_loss;
  member.valid_rows = count(flat.valid_rows, UINT32_MAX);
  member.choices = {
      {{epoch(flat.first_half_epoch), flat.first_half_loss}, {epoch(flat.second_half_epoch), flat.second_half_loss}}};

  member.curve = LearningCurve(count(flat.curve_points, LearningCurve::kMostPoints));
  member.weights.resize(count(flat.has_weights, 1) * parameters);
  member.stand_ins.resize(count(flat.has_stand_ins, 1) * kHalves * parameters);
  member.parked.assign(count(flat.parked_vectors, MemberState::kParked.size()), {});
  for (std::vector<float>& vector : member.parked) vector.resize(parameters);
}

void for_each_vector(MemberState& member, const std::function<void(std::span<float>)>& use) {
  if (member.curve.size() > 0) use(member.curve.values());
  if (!member.weights.empty()) use(member.weights);
  if (!member.stand_ins.empty()) use(member.stand_ins);
  for (std::vector<float>& vector : member.parked) use(vector);
}

}  // namespace manyfit
