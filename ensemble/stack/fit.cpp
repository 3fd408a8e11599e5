// A stack's own loss, inside the engine.
#include <algorithm>
#include <cmath>

#include "ensemble/options/operations.hpp"
#include "ensemble/stack/state.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/gradient.hpp"
#include "lib/program/lowering/lower.hpp"

namespace manyfit {
namespace {

int64_t divided_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

void check(const FitOptions& options) {
  constexpr int64_t kMostSteps = int64_t{1} << 50;
  if (options.epochs < 0 || options.steps < 0 || options.steps > kMostSteps ||
      (options.epochs > 0) == (options.steps > 0))
    refuse("fit() needs either ⟦epochs⟧ or ⟦steps⟧, above 0.");
  checked({.warmup = options.warmup, .batch_size = options.batch_size});
}

void check_learns(const graph::Computation& all) {
  graph::Tensors parameters = all.variables;
  std::erase_if(parameters, [](const graph::Tensor& each) { return !node_of(each).is(graph::Role::parameter); });
  if (!passes_gradient(*all.loss, parameters)) {
    refuse(
        "fit() would learn nothing, since no gradient leads from the loss to a parameter. None passes a comparison, "
        "an integer or stop_gradient().");
  }
}

Schedule schedule_of(const FitOptions& options, const Member& member, int64_t steps) {
  const int64_t unit = options.epochs > 0 ? member.steps_per_epoch() : 1;
  return {.kind = parse_choice<ScheduleKind>("⟦schedule⟧", options.schedule),
          .total_steps = steps,
          .warmup_steps = std::llround(std::min(options.warmup, 2e9) * static_cast<double>(unit)),
          .decay_steps = divided_up(steps / unit, 3) * unit,
          .first_step = member.step};
}

/// On rows or batches unlike the last call's, it begins a new epoch. Otherwise it goes on in the one that it was in.
void give_rows(Member& member, uint32_t rows, const FitOptions& options) {
  const auto batch_size = std::min<uint32_t>(options.batch_size, rows);
  const bool goes_on = member.train.count == rows && member.batch_size == batch_size;
  member.train = {rows};
  member.batch_size = batch_size;
  member.shuffle = !options.no_shuffle;
  const int64_t batches = member.step + member.skipped_batches;
  if (!goes_on)
    member.skipped_batches += divided_up(batches, member.steps_per_epoch()) * member.steps_per_epoch() - batches;
}

/// Each point of the history ends a segment, so they are few, and not too close.
int64_t steps_between_points(int64_t steps, int64_t steps_per_epoch) {
  constexpr int64_t kMostPoints = 100;
  constexpr int64_t kFewestSteps = 8;
  const int64_t unit = steps >= steps_per_epoch ? steps_per_epoch : 1;
  return divided_up(std::max(kFewestSteps, divided_up(steps, kMostPoints)), unit) * unit;
}

}  // namespace

InputArrays Stack::State::data_of(const NamedArrays& arrays, std::string_view user) const {
  graph::Computation training = network().computation();
  if (!training.loss) refuse("{} needs a loss. Make the stack from a Graph that has a loss().", user);
  training.output.reset();
  const std::vector<size_t> inputs = inputs_for(network(), training.results());
  InputArrays data(network(), slots.size(), inputs, arrays_for(network(), inputs, arrays, user));
  if (!arrays.empty() && (data.rows == 0 || data.rows > INT32_MAX))
    refuse("{} takes from 1 to {} rows, not {}.", user, INT32_MAX, data.rows);
  return data;
}

std::unique_ptr<Engine> Stack::State::with_data(const InputArrays& data, const std::vector<Member>& own) {
  const Dataset dataset{.rows = own[0].train.count,
                        .x = data.x.values,
                        .y = data.y.values,
                        .y_columns = network().y_columns(),
                        .x_stride = data.x.member_stride,
                        .y_stride = data.y.member_stride};
  const bool is_auto = request.devices == "auto";
  if (is_auto && !backend.is_gpu() && !case_for_cpu(work, {static_cast<size_t>(thread_count())}).empty())
    return copy_to(backend, own, dataset);
  try {
    return copy_to(choose_backend(request, {network(), own[0].batch_size, own.size()}), own, dataset);
  } catch (const std::bad_alloc&) {
    if (!is_auto) throw;
    return copy_to(choose_backend({"cpu", request.engine}, {network()}), own, dataset);
  }
}

FitHistory Stack::fit(const NamedArrays& data, const FitOptions& options) {
  State& state = *state_;
  check(options);
  const InputArrays arrays = state.data_of(data, "fit()");
  check_learns(state.network().computation());
  if (state.has_gradient) refuse("fit() would lose the gradient of the last backward(). Call step() first.");

  std::vector<Member> own = state.members();
  for (Member& member : own) give_rows(member, data.empty() ? options.batch_size : arrays.rows, options);
  const int64_t steps = options.steps + options.epochs * own[0].steps_per_epoch();
  for (Member& member : own) member.optimizer.schedule = schedule_of(options, member, steps);
  const double member_steps = static_cast<double>(steps) * static_cast<double>(members());
  state.work.add_training(state.network(), member_steps * own[0].batch_size, member_steps);
  state.work.add_stack(state.network(), static_cast<double>(steps), state.request.engine != EngineKind::stacked);

  const int64_t between = steps_between_points(steps, own[0].steps_per_epoch());
  const auto points = static_cast<size_t>(divided_up(steps, between));
  FitHistory history{{}, zeros({members(), points})};
  with_threads(state.threads, [&] {
    // The stack keeps no engine that has data, since the caller may free that. If this one fails, nothing has changed.
    std::unique_ptr<Engine> engine = state.with_data(arrays, own);
    for (int64_t done = 0; done < steps; done += between) {
      engine->advance(collect<Segment>(state.slots, [&](size_t slot) {
        engine->member(slot).epoch_loss = {};
        return Segment{slot, std::min(between, steps - done)};
      }));
      for (const size_t slot : state.slots)
        history.loss.values[slot * points + history.step.size()] =
            static_cast<float>(engine->member(slot).epoch_loss.mean());
      history.step.push_back(engine->member(0).step);
    }
    state.copy_vectors(*engine, *state.engine);
    for (const size_t slot : state.slots) {
      state.engine->member(slot) = engine->member(slot);
      state.engine->member(slot).optimizer.schedule = {};
    }
    state.input = {};
  });
  return history;
}

std::vector<double> Stack::evaluate(const NamedArrays& data) {
  State& state = *state_;
  const InputArrays arrays = state.data_of(data, "evaluate()");
  std::vector<Member> own = state.members();
  for (Member& member : own)
    member.train = member.valid = {data.empty() ? member.batch_size : static_cast<uint32_t>(arrays.rows)};
  std::vector<LossSum> losses;
  with_threads(state.threads, [&] { losses = state.with_data(arrays, own)->validate(state.slots); });
  return collect<double>(losses, &LossSum::mean);
}

std::string Stack::program() const {
  const Network& network = state_->network();
  const bool drops = std::ranges::any_of(state_->members(), [](const Member& member) { return member.dropout > 0; });
  const Target target{.in_lanes = state_->backend.engine == EngineKind::fused,
                      .rows = state_->engine->member(0).batch_size,
                      .drops = drops};
  return lower(network, costliest_goal(network), target).to_text();
}

}  // namespace manyfit
