#include "lib/engine/replicas.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// What goes with one device's engine.
struct Replica {
  struct Lists {
    std::vector<uint32_t> rows;
    std::vector<uint32_t> places;
  };

  RowRange held;
  std::map<std::pair<const uint32_t*, uint32_t>, std::vector<uint32_t>> valid{};  ///< by the list it was taken from
  std::vector<Lists> shards{};                                                    ///< of the members in this step
  std::vector<float> message{};  ///< their gradients, and then their losses

  /// Those of the rows that are here, counted from the first that is.
  Rows own(Rows rows) {
    const auto [entry, is_new] = valid.try_emplace({rows.list, rows.count});
    for (uint32_t i = 0; is_new && i < rows.count; ++i) {
      if (held.has(rows[i])) entry->second.push_back(rows[i] - held.first);
    }
    return {static_cast<uint32_t>(entry->second.size()), entry->second.data()};
  }
};

class ReplicatedEngine final : public Engine {
 public:
  ReplicatedEngine(StackSpec stack, std::span<const Backend> devices, const Division& division, size_t all_devices,
                   AllReduce link)
      : Engine(std::move(stack)), ranks_(*division.ranks), link_(std::move(link)) {
    const Dataset& all = spec().data;
    for (const RowRange held : division.rows) replicas_.push_back({held});
    for (size_t i = 0; Replica & replica : replicas_) {
      StackSpec own = spec();
      const DataStart start{(replica.held.first - all.held.first) * network().inputs(),
                            replica.held.first * all.y_columns};
      own.data = all.from(start);
      own.data.rows = replica.held.count;
      own.data.held = Dataset().held;
      own.data.x_size = all.x_size - std::min(all.x_size, start.x);
      own.data.y_size = all.y_size - std::min(all.y_size, start.y);
      own.lent = nullptr;
      for (Member& member : own.members) {
        member.batch_size = division.rows_at_once(std::min(member.batch_size, member.train.count), all_devices);
        member.train = {member.batch_size};
        member.first_half = replica.own({member.first_half, member.valid.list}).count;
        member.valid = replica.own(member.valid);
      }
      engines_.push_back(devices[i++].make(std::move(own)));
    }
  }

  void advance(std::span<const Segment> segments) override {
    for (int64_t step = 0;; ++step) {
      const auto is_going = [&](const Segment& segment) { return step < segment.steps; };
      const auto slots = collect_if<size_t>(segments, is_going, &Segment::slot);
      if (slots.empty()) return;
      take_step(slots);
    }
  }

  std::vector<LossSum> validate(Slots slots) override {
    std::vector<std::vector<LossSum>> parts(engines_.size());
    on_each_device(slots, [&](size_t device) { parts[device] = engines_[device]->validate(slots); });
    std::vector<double> sums(2 * slots.size());
    for (const std::vector<LossSum>& part : parts) {
      for (size_t i = 0; i < slots.size(); ++i) {
        sums[2 * i] += part[i].sum;
        sums[2 * i + 1] += part[i].weight;
      }
    }
    ranks_.sum(std::span(sums));
    sum_records(slots);
    std::vector<LossSum> losses(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) losses[i] = {sums[2 * i], sums[2 * i + 1]};
    return losses;
  }

  // The replicas are alike, so the first answers for them.

  void keep_best(Slots slots) override { engines_[0]->keep_best(slots); }

  void forward(Slots slots, Inputs inputs, Mode mode, std::span<float> outputs) override {
    hand_down(slots, *engines_[0]);
    engines_[0]->forward(slots, inputs, mode, outputs);
  }

  void backward(Slots slots, Inputs inputs, std::span<const float> output_gradient,
                std::span<float> input_gradient) override {
    on_each_device(slots, [&](size_t device) {
      engines_[device]->backward(slots, inputs, output_gradient, device == 0 ? input_gradient : std::span<float>());
    });
  }

  void apply(Slots slots) override {
    on_each_device(slots, [&](size_t device) { engines_[device]->apply(slots); });
    for (const size_t slot : slots) ++member(slot).step;
  }

  void read(Part part, size_t first_slot, std::span<float> values) override {
    engines_[0]->read(part, first_slot, values);
  }

  void write(Part part, size_t first_slot, std::span<const float> values) override {
    for (const auto& engine : engines_) engine->write(part, first_slot, values);
  }

 private:
  void take_step(Slots slots) {
    for (Replica& replica : replicas_) replica.shards.resize(slots.size());
    std::vector<double> weights(slots.size());
    parallel_for(slots.size(), [&](size_t i, int /*worker*/) { weights[i] = deal_batch(member(slots[i]), i); });

    const bool through_host = !link_ && (engines_.size() > 1 || ranks_.size() > 1);
    const size_t length = through_host ? network().parameters() : 0;
    on_each_device(slots, [&](size_t device) { write_message(device, slots, length); });
    if (link_) link_(engines_, slots.size());
    const std::span<const float> sums = sum_messages();

    on_each_device(slots, [&](size_t device) {
      for (size_t i = 0; through_host && i < slots.size(); ++i)
        engines_[device]->write(Part::gradient, slots[i], sums.subspan(i * length, length));
      engines_[device]->apply(slots);
    });
    sum_records(slots);
    for (size_t i = 0; i < slots.size(); ++i) {
      Member& stepped = member(slots[i]);
      const double loss = sums[slots.size() * length + i] * reciprocal_or_zero(next_scale(slots[i]));
      stepped.finish_step(stepped.next_batch(), {loss, weights[i]});
    }
  }

  void sum_records(Slots slots) {
    const size_t count = network().records();
    if (count == 0) return;
    std::vector<double> sums(slots.size() * count);
    for (const auto& engine : engines_) {
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] += std::exchange(engine->records(slots[i / count])[i % count], 0);
    }
    ranks_.sum(std::span(sums));
    for (size_t i = 0; i < sums.size(); ++i) records(slots[i / count])[i % count] += sums[i];
  }

  double next_scale(size_t slot) const { return member(slot).loss_scale(member(slot).next_batch().size); }

  /// Gives each device its shard of the member's next batch, and returns the weight of the whole.
  double deal_batch(const Member& of, size_t index) {
    for (Replica& replica : replicas_) {
      replica.shards[index].rows.clear();
      replica.shards[index].places.clear();
    }
    const Dataset& data = spec().data;
    const Objective& objective = network().objective();
    const int targets = objective.targets(network().outputs());
    const Batch batch = of.next_batch();
    const Permutation order = of.order(batch.epoch);
    double weight = 0;
    for (uint32_t place = 0; place < batch.size; ++place) {
      const size_t row = of.training_row(order, batch.first + place);
      weight += objective.weighted ? objective.weight_of(data.y + row * data.y_columns, targets) : 1;
      for (Replica& replica : replicas_) {
        if (!replica.held.has(row)) continue;
        replica.shards[index].rows.push_back(row - replica.held.first);
        replica.shards[index].places.push_back(place);
      }
    }
    return weight;
  }

  /// The message has `length` values of each member's gradient: all of them, or none if they need not pass the host.
  void write_message(size_t device, Slots slots, size_t length) {
    Replica& replica = replicas_[device];
    std::vector<BatchShard> shards(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      const auto& [rows, places] = replica.shards[i];
      shards[i] = {{static_cast<uint32_t>(rows.size()), rows.data()}, places.data(), next_scale(slots[i])};
    }
    const std::vector<double> losses = engines_[device]->accumulate(slots, shards);
    replica.message.resize(slots.size() * (length + 1));
    for (size_t i = 0; i < slots.size(); ++i) {
      if (length > 0) engines_[device]->read(Part::gradient, slots[i], {&replica.message[i * length], length});
      replica.message[slots.size() * length + i] = static_cast<float>(losses[i] * shards[i].scale);
    }
  }

  std::span<const float> sum_messages() {
    std::vector<float>& sums = replicas_[0].message;
    for (const Replica& replica : std::span(replicas_).subspan(1))
      std::ranges::transform(sums, replica.message, sums.begin(), std::plus());
    ranks_.sum(std::span(sums));
    return sums;
  }

  void on_each_device(Slots slots, const std::function<void(size_t)>& work) {
    parallel_for(engines_.size(), [&](size_t device, int /*worker*/) {
      hand_down(slots, *engines_[device]);
      work(device);
    });
  }

  /// Brings an engine's members up to date, in all but their rows.
  void hand_down(Slots slots, Engine& engine) const {
    for (const size_t slot : slots) {
      Member& own = engine.member(slot);
      Member now = member(slot);
      now.batch_size = own.batch_size;
      now.train = own.train;
      now.valid = own.valid;
      now.first_half = own.first_half;
      own = now;
    }
  }

  const World& ranks_;
  AllReduce link_;
  std::vector<Replica> replicas_;
  std::vector<std::unique_ptr<Engine>> engines_;  ///< by device, like the replicas, whose lists they borrow
};

}  // namespace

uint32_t Division::rows_at_once(uint32_t batch_size, size_t devices) const {
  // Portions vary by chance, and with four deviations to spare hardly any takes a further pass.
  const double usual = static_cast<double>(batch_size) / static_cast<double>(devices);
  const double most = std::min<double>(batch_size, usual + 4 * std::sqrt(usual));
  return std::max(1U, static_cast<uint32_t>(std::ceil(most / static_cast<double>(passes))));
}

Backend replicate(std::vector<Backend> devices, Division division) {
  Backend backend = devices.front();
  const size_t all_devices = division.ranks->total(devices.size());
  const AllReduce link = link_devices(devices, *division.ranks);
  backend.wave_size = [devices, ranks = division.ranks](const Workload& workload, size_t memory_limit) {
    size_t least = SIZE_MAX;
    for (const Backend& device : devices) least = std::min(least, device.wave_size(workload, memory_limit));
    // The gradient and its message take half as much again as the four vectors, and CPU devices have one memory.
    const auto on_cpu =
        std::ranges::count_if(devices, [](const Backend& own) { return own.device.starts_with("cpu"); });
    return std::max<size_t>(1, std::ranges::min(ranks->gather(least / 3 * 2 / std::max<size_t>(on_cpu, 1))));
  };
  backend.make = [devices = std::move(devices), division = std::move(division), all_devices, link](StackSpec spec) {
    return std::make_unique<ReplicatedEngine>(std::move(spec), devices, division, all_devices, link);
  };
  return backend;
}

}  // namespace manyfit
