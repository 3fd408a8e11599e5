#include "lib/engine/cpu/stacked/stacked_engine.hpp"

#include "lib/core/vectors.hpp"
#include "lib/engine/cpu/flush_subnormals.hpp"
#include "lib/engine/cpu/host_engine.hpp"
#include "lib/engine/cpu/stacked/flat_machine.hpp"
#include "lib/program/lowering/lower.hpp"

namespace manyfit::cpu {
namespace {

template <class T>
class StackedEngine final : public HostEngine<T> {
 public:
  using HostEngine<T>::HostEngine;

  void advance(std::span<const Segment> segments) override {
    for (int64_t step = 0;; ++step) {
      const auto slots = collect_if<size_t>(
          segments, [&](const Segment& each) { return step < each.steps; }, &Segment::slot);
      if (slots.empty()) return;
      const auto batch_of = [&](size_t i) {
        const Member& own = member(slots[i]);
        const Batch batch = own.next_batch();
        const auto row_at = [&own, batch, order = own.order(batch.epoch)](uint32_t row) {
          return own.training_row(order, batch.first + row);
        };
        return of_dataset(own, batch.size, row_at, own.loss_scale(batch.size));
      };
      run(Goal::train, slots, batch_of, [&](size_t i, LossSum loss) {
        update(slots[i]);
        member(slots[i]).finish_step(member(slots[i]).next_batch(), loss);
      });
    }
  }

  std::vector<LossSum> validate(Slots slots) override {
    std::vector<LossSum> losses(slots.size());
    const auto batch_of = [&](size_t i) {
      const Rows rows = member(slots[i]).validation_rows();
      return of_dataset(
          member(slots[i]), rows.count, [rows](uint32_t row) { return rows[row]; }, 0);
    };
    run(Goal::validate, slots, batch_of, [&](size_t i, LossSum loss) { losses[i] = loss; });
    return losses;
  }

  void forward(Slots slots, Inputs inputs, Mode mode, std::span<float> outputs) override {
    run(mode == Mode::training ? Goal::forward : Goal::predict, slots,
        [&](size_t i) { return of_caller(inputs, i, nullptr, outputs.data(), nullptr); });
  }

  void backward(Slots slots, Inputs inputs, std::span<const float> output_gradient,
                std::span<float> input_gradient) override {
    run(input_gradient.empty() ? Goal::backward : Goal::backward_to_inputs, slots,
        [&](size_t i) { return of_caller(inputs, i, output_gradient.data(), nullptr, input_gradient.data()); });
  }

  std::vector<double> accumulate(Slots slots, std::span<const BatchShard> shards) override {
    std::vector<double> losses(slots.size());
    const auto batch_of = [&](size_t i) {
      const auto [rows, places, scale] = shards[i];
      FlatBatch batch = of_dataset(
          member(slots[i]), rows.count, [own = rows](uint32_t row) { return own[row]; }, scale);
      batch.places.list = places;
      return batch;
    };
    run(Goal::train, slots, batch_of, [&](size_t i, LossSum loss) { losses[i] = loss.sum; });
    return losses;
  }

  void apply(Slots slots) override {
    parallel_for(slots.size(), [&](size_t i, int /*worker*/) {
      const FlushSubnormals flush;
      update(slots[i]);
      ++member(slots[i]).step;
    });
  }

 private:
  using Engine::member;
  using Engine::network;

  /// Takes a batch of each member through the goal's program, in parallel, and hands its loss to `finish`.
  void run(Goal goal, Slots slots, const std::function<FlatBatch(size_t)>& batch_of,
           const std::function<void(size_t, LossSum)>& finish = {}) {
    auto batches = collect<FlatBatch>(indices(slots.size()), batch_of);
    size_t most_rows = 0;
    for (const FlatBatch& batch : batches) most_rows = std::max(most_rows, batch.rows);
    const auto program =
        network().program(goal, {.rows = static_cast<int64_t>(most_rows), .drops = this->any_drops(slots)});
    typename HostEngine<T>::Workspaces workspaces(slots.size(), FlatMachine<T>::workspace_size(*program));

    parallel_for(slots.size(), [&](size_t i, int worker) {
      if (batches[i].rows == 0) return;
      const FlushSubnormals flush;
      batches[i].records = this->records(slots[i]).data();
      T* weights = this->vector(is_training(goal) ? Part::weights : this->judged(), slots[i]);
      FlatMachine<T> machine(*program, member(slots[i]), weights, workspaces.of(worker));
      const double loss =
          machine.run(batches[i], program->gradients > 0 ? this->vector(Part::gradient, slots[i]) : nullptr);
      if (finish) finish(i, {loss, weight_of(member(slots[i]), batches[i])});
    });
  }

  double weight_of(const Member& of, const FlatBatch& batch) const {
    const Objective& objective = network().objective();
    if (!objective.weighted) return static_cast<double>(batch.rows);
    const Dataset data = this->spec().data.from(of.data_start);
    double weight = 0;
    for (uint32_t row = 0; row < batch.rows; ++row)
      weight += objective.weight_of(data.y + size_t{batch.row_at(row)} * data.y_columns,
                                    objective.targets(network().outputs()));
    return weight;
  }

  FlatBatch of_dataset(const Member& of, uint32_t rows, const std::function<uint32_t(uint32_t)>& row_at,
                       double loss_scale) const {
    const Dataset data = this->spec().data.from(of.data_start);
    return {.rows = rows,
            .ports = {matrix(data.x, network().inputs()), matrix(data.y_numbers(), data.y_columns)},
            .row_at = row_at,
            .loss_scale = loss_scale};
  }

  FlatBatch of_caller(Inputs inputs, size_t index, const float* output_gradient, float* outputs,
                      float* input_gradient) const {
    const size_t first_row = index * inputs.rows;
    return {inputs.rows,
            {matrix(inputs.x, network().inputs(), inputs.shared ? 0 : first_row), FlatBatch::Matrix(),
             matrix(output_gradient, network().outputs(), first_row), matrix(outputs, network().outputs(), first_row),
             matrix(input_gradient, network().inputs(), first_row)}};
  }

  static FlatBatch::Matrix matrix(Numbers numbers, size_t width, size_t first_row = 0) {
    return {numbers + first_row * width, width};
  }

  void update(size_t slot) {
    const Member& own = member(slot);
    const std::span gradient(this->vector(Part::gradient, slot), network().trained());
    double squared_norm = 0;
    for (size_t i = 0; own.optimizer.clip > 0 && i < gradient.size(); ++i)
      squared_norm += double{gradient[i]} * gradient[i];
    T* weights = this->vector(Part::weights, slot);
    T* first = this->vector(Part::first_moment, slot);
    T* second = this->vector(Part::second_moment, slot);
    size_t i = 0;
    const auto step_up_to = [&](size_t end, const Optimizer& optimizer) {
      const Update<T> step = update_at(optimizer, own.step, squared_norm).template as<T>();
      with_rule(step.rule, [&](auto rule) {
        for (; i < end; ++i) step.template apply<rule.kValue>(gradient[i], weights[i], first[i], second[i]);
      });
    };
    for (const auto [end, group] : stretches_) step_up_to(end, this->groups_of(slot)[group].applied_to(own.optimizer));
    step_up_to(gradient.size(), own.optimizer);
    std::ranges::fill(gradient, 0);
    if (!this->averages()) return;
    T* average = this->vector(Part::average, slot);
    std::transform(average, average + i, weights, average, Averaging<T>(own.optimizer, own.step));
    std::copy(weights + i, weights + network().parameters(), average + i);
  }

  std::vector<GroupStretch> stretches_ = this->group_stretches();
};

}  // namespace

template <class T>
std::unique_ptr<Engine> make_stacked_engine(StackSpec spec) {
  return std::make_unique<StackedEngine<T>>(std::move(spec));
}

template std::unique_ptr<Engine> make_stacked_engine<float>(StackSpec);
template std::unique_ptr<Engine> make_stacked_engine<double>(StackSpec);

size_t stacked_workspace_size(const Network& network, size_t batch_size) {
  return FlatMachine<float>::workspace_size(
      lower(network, costliest_goal(network), {.rows = static_cast<int64_t>(batch_size), .drops = true}));
}

}  // namespace manyfit::cpu
