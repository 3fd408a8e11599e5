#include "ensemble/training/loop/live_stack.hpp"

#include "ensemble/training/data/outer_scaling.hpp"
#include "ensemble/training/loop/blow_up.hpp"
#include "ensemble/training/loop/engine_member.hpp"
#include "ensemble/training/loop/monitor.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {

LiveStack::LiveStack(const Network& network, std::span<MemberState* const> members, const TrainingData& data,
                     const Backend& backend, const Policy& policy, double fraction)
    : data_(&data), backend_(&backend), policy_(&policy) {
  StackSpec spec{network, data.arrays};
  for (MemberState* member : members) {
    auto rows = data.of_group(member->group).rows_of(member->id, member->refit_of.has_value());
    const int patience = rows->valid.empty() ? 0 : member->settings->patience;
    spec.members.push_back(engine_member(*member->settings, member->id, *rows));
    const CurvePlan curve_plan(rows->train.size(), rows->valid.size(), patience > 0);
    slots_.push_back({member, member->epoch_at(fraction), patience, curve_plan, std::move(rows)});
  }
  engine_ = backend.make(std::move(spec));
}

void LiveStack::start() {
  const auto& initial = policy_->initial_weights;
  for (size_t slot = 0; slot < size(); ++slot) {
    MemberState& member = state(slot);
    if (!initial.empty() && member.parked.empty()) engine_->start_from(slot, initial[member.id % initial.size()]);
    if (!member.parked.empty()) engine_->start_from(slot, member.parked[0]);
    for (size_t i = 1; i < member.parked.size(); ++i) engine_->write(MemberState::kParked[i], slot, member.parked[i]);
    member.parked.clear();
    live(slot).step = member.step;
    live(slot).epoch_loss = member.epoch_loss;
    member.status = Status::stopped;
    if (member.settings->epochs == 0) end(slot, Status::finished);
  }
}

int64_t LiveStack::steps_to_next_check(size_t slot) const {
  const int done = epochs_done(slot);
  const int64_t epoch =
      stops_early(slot) ? done + 1 : std::min<int64_t>(slots_[slot].curve_plan.next_after(done), slots_[slot].pause);
  return epoch * live(slot).steps_per_epoch() - live(slot).step;
}

void LiveStack::advance(std::span<const Segment> segments) {
  const int64_t goal = live(segments[0].slot).step + segments[0].steps;
  engine_->advance(segments);
  if (live(segments[0].slot).step != goal)
    fail("The device did not take its steps. Try other ⟦devices⟧ or another ⟦engine⟧.");

  std::vector<size_t> validated;
  for (const auto [slot, steps] : segments) {
    const Member& member = live(slot);
    if (!std::isfinite(member.epoch_loss.sum)) {
      end(slot, Status::diverged);
      continue;
    }
    const bool watched = stops_early(slot);
    if (!watched) state(slot).train_loss = member.epoch_loss.mean();
    if (member.step % member.steps_per_epoch() != 0) continue;

    const int epoch = epochs_done(slot);
    const Slot& own = slots_[slot];
    if (watched || epoch == own.pause || own.curve_plan.keeps(epoch)) {
      own.curve_plan.settle(state(slot).curve);
      state(slot).curve.add(epoch, member.epoch_loss.mean());
    }
    if (!watched && epoch == state(slot).settings->epochs) end(slot, Status::finished);
    // One that pauses unwatched is validated as it is collected.
    if (watched || (epoch < own.pause && own.curve_plan.validates(epoch))) validated.push_back(slot);
  }
  if (!validated.empty()) validate(validated);
}

void LiveStack::validate(Slots slots) {
  const auto has_halves = [&](size_t slot) { return stops_early(slot) && slots_[slot].rows->first_half > 0; };
  const auto halved = collect_if<size_t>(slots, has_halves, std::identity());
  for (const size_t slot : halved) live(slot).validates_on = Half::first;
  const std::vector<LossSum> firsts = halved.empty() ? std::vector<LossSum>() : engine_->validate(halved);
  for (const size_t slot : halved) live(slot).validates_on = Half::second;
  const std::vector<LossSum> rests = engine_->validate(slots);

  std::vector<size_t> improved;
  auto first = firsts.begin();
  for (auto rest = rests.begin(); const size_t slot : slots) {
    live(slot).validates_on = Half::both;
    const std::array halves{has_halves(slot) ? *first++ : LossSum(), *rest++};
    LossSum whole = halves[0];
    whole.add(halves[1]);
    note_valid_loss(slot, whole.mean());
    if (!stops_early(slot)) continue;
    if (std::isfinite(whole.sum) && policy_->keeps_stand_ins) renew_stand_ins(slot, halves);
    if (judge_epoch(slot, whole.mean())) improved.push_back(slot);
  }
  if (!improved.empty()) engine_->keep_best(improved);
}

void LiveStack::renew_stand_ins(size_t slot, std::array<LossSum, kHalves> losses) {
  const int epoch = epochs_done(slot);
  MemberState& member = state(slot);
  std::vector<float> weights;
  for (size_t half = 0; half < kHalves; ++half) {
    // Each half has the member's patience. One without rows takes the latest epoch.
    MemberState::Choice& choice = member.choices[half];
    const bool improves = losses[half].mean() < choice.loss && epoch - choice.epoch <= slots_[slot].patience;
    if (choice.epoch > 0 && losses[half].weight > 0 && !improves) continue;
    choice = {epoch, losses[half].mean()};
    if (weights.empty()) weights = in_common_scaling(slot, read(slot, engine_->judged()));
    member.stand_ins.resize(kHalves * weights.size());
    std::ranges::copy(weights, &member.stand_ins[(1 - half) * weights.size()]);
  }
}

void LiveStack::note_valid_loss(size_t slot, double loss) {
  LearningCurve& curve = state(slot).curve;
  if (curve.size() > 0 && curve.last_epoch() == epochs_done(slot)) curve.set_last_valid_loss(loss);
}

bool LiveStack::judge_epoch(size_t slot, double valid_loss) {
  if (!std::isfinite(valid_loss)) {
    end(slot, Status::diverged);
    return false;
  }
  MemberState& member = state(slot);
  const int epoch = epochs_done(slot);
  const bool is_best = !member.best_epoch || valid_loss < member.valid_loss;
  if (is_best) {
    member.valid_loss = valid_loss;
    member.best_epoch = epoch;
    member.train_loss = live(slot).epoch_loss.mean();
  }
  if (epoch == member.settings->epochs) {
    end(slot, Status::finished);
  } else if (epoch - *member.best_epoch >= slots_[slot].patience) {
    end(slot, Status::stopped);
  }
  return is_best;
}

void LiveStack::end(size_t slot, Status status) {
  state(slot).status = status;
  state(slot).ended = true;
  if (status == Status::diverged) slots_[slot].curve_plan.settle(state(slot).curve);  // no trace of where it paused
}

double LiveStack::progress(size_t slot) const {
  const MemberState& member = state(slot);
  const int64_t steps = member.settings->epochs * member.steps_per_epoch();
  return member.ended ? 1 : static_cast<double>(engine_ ? live(slot).step : member.step) / static_cast<double>(steps);
}

std::vector<float> LiveStack::read(size_t slot, Part part) const {
  std::vector<float> values(engine_->network().parameters());
  engine_->read(part, slot, values);
  return values;
}

std::vector<float> LiveStack::in_common_scaling(size_t slot, std::vector<float> weights) const {
  const std::span<const Rescale> rescale = slots_[slot].rows->rescale(state(slot).settings->needs.channels);
  if (!rescale.empty()) absorb_scaling(rescale, engine_->network(), *data_, weights);
  return weights;
}

void LiveStack::finish(bool stopped) {
  for (size_t slot = 0; slot < size(); ++slot)
    state(slot).weights = read(slot, state(slot).best_epoch ? Part::best_weights : engine_->judged());
  validate_the_rest();
  catch_blow_ups(stopped);
  for (size_t slot = 0; slot < size(); ++slot) hand_back(slot, stopped);
  engine_.reset();
}

void LiveStack::validate_the_rest() {
  double rows = 0;
  for (const Slot& own : slots_) rows += static_cast<double>(own.rows->valid.size());
  // The loss of a member that was cut short is not worth a wait.
  const bool hurries = rows * engine_->network().cost_of_row() > kQuickWork;
  const auto slots = indices_where(size(), [&](size_t slot) {
    return !(hurries && is_running(slot)) && !state(slot).best_epoch && !slots_[slot].rows->valid.empty();
  });
  if (slots.empty()) return;
  for (auto slot = slots.begin(); const LossSum loss : engine_->validate(slots)) {
    state(*slot).valid_loss = loss.mean();
    if (epochs_done(*slot) == slots_[*slot].pause) note_valid_loss(*slot, loss.mean());
    ++slot;
  }
}

void LiveStack::catch_blow_ups(bool stopped) {
  std::vector<size_t> suspected;
  std::vector<Suspect> suspects;
  for (size_t slot = 0; slot < size(); ++slot) {
    const MemberState& member = state(slot);
    const double kept = member.train_loss.value_or(NAN);
    const double train_loss = std::isnan(kept) ? live(slot).epoch_loss.mean() : kept;
    const double trivial_loss = data_->of_group(member.group).trivial_loss;
    const bool high = std::fmax(train_loss, member.valid_loss.value_or(NAN)) > kBlowUp * trivial_loss;
    if (!high || !(member.ended || stopped) || member.status == Status::diverged) continue;
    suspected.push_back(slot);
    suspects.push_back({live(slot), slots_[slot].rows.get(), member.weights, trivial_loss});
  }
  for (auto slot = suspected.begin(); const bool has : have_blown_up(*data_, engine_->network(), *backend_, suspects)) {
    // One that was only interrupted has not ended: after a resume, it may yet recover.
    if (has) state(*slot).status = Status::diverged;
    ++slot;
  }
}

void LiveStack::hand_back(size_t slot, bool stopped) {
  MemberState& member = state(slot);
  member.weights = in_common_scaling(slot, std::move(member.weights));
  if (!std::ranges::all_of(member.weights, [](float weight) { return std::isfinite(weight); }))
    end(slot, Status::diverged);
  if (member.status == Status::diverged) member.weights = std::vector<float>();
  member.epochs = epochs_done(slot);
  member.valid_rows = slots_[slot].rows->valid.size();
  member.step = live(slot).step;
  member.epoch_loss = live(slot).epoch_loss;

  const bool may_get_epochs =
      policy_->extends && member.status == Status::finished && !member.refit_of && member.settings->can_be_extended();
  if (!(member.ended ? may_get_epochs : policy_->checkpoints || !stopped)) return;
  const size_t parts = member.settings->average > 0 ? 5 : member.best_epoch ? 4 : 3;
  for (const Part part : std::span(MemberState::kParked).first(parts)) member.parked.push_back(read(slot, part));
}

}  // namespace manyfit
