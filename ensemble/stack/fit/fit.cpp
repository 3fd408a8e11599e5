// A stack's own loss, inside the engine: from the options of one call to a plan, and what happens around its loop.
#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include <manyfit/detail/atomic_file.hpp>

#include "ensemble/options/operations.hpp"
#include "ensemble/run/checkpoint.hpp"
#include "ensemble/stack/fit/fit_loop.hpp"
#include "ensemble/stack/stack_file.hpp"
#include "ensemble/training/placement/devices.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/gradient.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

constexpr int64_t kMostSteps = int64_t{1} << 50;

int64_t divided_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

bool has_valid_rows(const FitOptions& options) {
  return std::ranges::any_of(options.row_sets, [](const RowSet& set) { return !set.valid.empty(); });
}

void check(const FitOptions& options) {
  if (options.epochs < 0 || options.steps < 0 || options.steps > kMostSteps ||
      (options.epochs > 0) == (options.steps > 0))
    refuse("fit() needs either ⟦epochs⟧ or ⟦steps⟧, above 0.");
  checked({.schedule = options.schedule,
           .warmup = options.warmup,
           .batch_size = options.batch_size,
           .patience = options.patience,
           .time_limit = options.time_limit,
           .checkpoint_every = options.checkpoint_every});
  if (options.every < 0) refuse("⟦every⟧ must be a count of steps, not {}.", options.every);
  if (has_valid_rows(options) && !options.valid.empty())
    refuse("Both ⟦valid⟧ and ⟦row_sets⟧ give validation rows. Leave out one of them.");
  if (options.patience > 0 && !has_valid_rows(options) && options.valid.empty())
    refuse("⟦patience⟧ needs validation rows. Give them as ⟦valid⟧ or in ⟦row_sets⟧.");
  if (!options.checkpoint.empty() && world().rank() == 0) detail::check_writable(options.checkpoint);
}

void check_learns(const graph::Computation& all) {
  graph::Tensors parameters = all.variables;
  std::erase_if(parameters, [](const graph::Tensor& each) { return !node_of(each).is(graph::Role::parameter); });
  if (!passes_gradient(*all.loss, parameters)) {
    refuse(
        "fit() would learn nothing, since no gradient leads from the loss to a parameter. None passes a comparison, "
        "an integer, stop_gradient() or detach().");
  }
}

/// In the form that an engine takes.
std::vector<Split> splits_of(const FitOptions& options, const std::vector<size_t>& lengths) {
  const size_t sets = options.row_sets.size();
  if (sets > 0 && lengths.empty()) refuse("⟦row_sets⟧ chooses among rows, and this loss has no data.");
  if (sets > lengths.size())
    refuse("⟦row_sets⟧ has {} sets for {} members, so some would go unused.", sets, lengths.size());
  return collect<Split>(indices(sets), [&](size_t index) {
    const auto& [train, valid] = options.row_sets[index];
    if (train.empty() || (valid.empty() && has_valid_rows(options)))
      refuse("Set {} of ⟦row_sets⟧ has no rows to {} on.", index, train.empty() ? "train" : "validate");
    const size_t last = std::max(std::ranges::max(train), valid.empty() ? 0 : std::ranges::max(valid));
    for (size_t member = index; member < lengths.size(); member += sets) {
      if (last >= lengths[member])
        refuse("Set {} of ⟦row_sets⟧ has the row {}, and the rows count from 0 to {}.", index, last,
               lengths[member] - 1);
    }
    return Split{{train.begin(), train.end()}, {valid.begin(), valid.end()}};
  });
}

/// On rows or batches unlike the last call's, it begins a new epoch. Otherwise it goes on in the one that it was in.
void give_rows(Member& member, Rows rows, const FitOptions& options) {
  const auto batch_size = std::min<uint32_t>(options.batch_size, rows.count);
  const bool goes_on =
      member.train.count == rows.count && member.batch_size == batch_size && member.drops_last == options.drop_last;
  member.train = rows;
  member.batch_size = batch_size;
  member.drops_last = options.drop_last;
  member.shuffle = !options.no_shuffle;
  const int64_t batches = member.step + member.skipped_batches;
  if (!goes_on)
    member.skipped_batches += divided_up(batches, member.steps_per_epoch()) * member.steps_per_epoch() - batches;
}

/// Each point of the history ends a segment, so by default they are few, and not too close. Those that validate
/// depend on no other member's rows, since they decide where this one stops.
MemberPlan plan_for(const Member& member, const FitOptions& options, bool validates, int64_t longest_epoch) {
  constexpr int64_t kMostPoints = 100;
  constexpr int64_t kFewestSteps = 8;
  const int64_t epoch = member.steps_per_epoch();
  const int64_t steps = options.steps + std::min(options.epochs * epoch, kMostSteps);
  if (options.every > 0) return {steps, std::min(steps, options.every)};
  if (options.steps > 0) return {steps, std::max(kFewestSteps, divided_up(steps, kMostPoints))};
  const int64_t epochs = std::max(divided_up(kFewestSteps, longest_epoch), divided_up(options.epochs, kMostPoints));
  return {steps, (validates ? 1 : epochs) * epoch};
}

Schedule schedule_of(const FitOptions& options, const Member& member, int64_t steps, int64_t first_step) {
  const int64_t unit = options.epochs > 0 ? member.steps_per_epoch() : 1;
  return {.kind = parse_choice<ScheduleKind>("⟦schedule⟧", options.schedule),
          .total_steps = steps,
          .warmup_steps = std::llround(std::min(options.warmup, 2e9) * static_cast<double>(unit)),
          .decay_steps = divided_up(steps / unit, 3) * unit,
          .first_step = first_step};
}

/// One call of `fit`. Whatever happens, it leaves the members without any of its lists of rows.
class Fit {
 public:
  Fit(StackState& state, const NamedArrays& arrays, const FitOptions& options)
      : state_(state),
        members_(state.members),
        options_(options),
        data_(state.training, arrays, members_.size(), "fit()"),
        splits_(splits_of(options, data_.lengths())),
        plan_{data_, nullptr, {}, options.patience} {
    check_learns(state.training.rbegin()->second->network.computation());
    if (state.has_gradient)
      refuse("fit() would lose the gradient of the last backward(). Call step() or zero_grad() first.");
    if (options.valid.empty() && !has_valid_rows(options)) return;
    if (state.validation.empty()) refuse("This stack was saved without a loss for validation. Give the loss again.");
    plan_.valid = &valid_.emplace(state.validation, has_valid_rows(options) ? arrays : options.valid, members_.size(),
                                  setting("valid"));
  }
  Fit(Fit&&) = delete;
  ~Fit() {
    for (Member& member : members_.all) {
      member.train.list = nullptr;
      member.valid = {};
      member.data_start = {};
      member.optimizer.schedule = {};
    }
  }

  FitHistory run(const Callbacks& callbacks) {
    Monitor monitor(callbacks, options_.time_limit);
    const bool resumes = take_up_earlier_call(monitor);
    if (!resumes) begin();
    make_plan();
    FitProgress& progress = *state_.progress;
    resumes ? check_sizes(progress) : make_room(progress);
    if (progress.shows_best) exchange_best();

    FitLoop loop(state_, plan_, progress, monitor);
    const double leg = options_.checkpoint.empty() ? INFINITY : options_.checkpoint_every;
    bool is_unfinished = true;
    for (monitor.begin_leg(leg); (is_unfinished = loop.train()) && !monitor.stopped(); monitor.begin_leg(leg)) {
      loop.gather();
      write_checkpoint();
    }
    monitor.agree_on_stopping();
    monitor.report();
    FitHistory history = loop.history();
    is_unfinished ? exchange_best() : keep_best();
    if (is_unfinished || options_.resume) progress.job = job();
    write_checkpoint();
    if (progress.job.empty()) state_.progress.reset();
    name_failed_members(monitor);
    return history;
  }

 private:
  const std::map<std::string, std::string>& job() {
    if (!job_.empty()) return job_;
    uint32_t rows = 0;
    for (const Split& split : splits_) {
      for (const RowList* list : {&split.train, &split.valid}) rows = extend_crc(rows, list->data(), list->size());
    }
    const FitOptions& own = options_;
    const auto text = [](const auto& value) { return fmt::format("{}", value); };
    return job_ = {{"epochs", text(own.epochs)},
                   {"steps", text(own.steps)},
                   {"batch_size", text(own.batch_size)},
                   {"schedule", name_of(parse_choice<ScheduleKind>("", own.schedule))},
                   {"warmup", text(own.warmup)},
                   {"no_shuffle", text(own.no_shuffle)},
                   {"drop_last", text(own.drop_last)},
                   {"every", text(own.every)},
                   {"patience", text(own.patience)},
                   {"the row sets", text(rows)},
                   {"the data", text(data_.checksum())},
                   {"the validation data", text(valid_ ? valid_->checksum() : 0)},
                   {"the network or the loss", text(checksum_of(state_.training))},
                   {"the members or their settings", text(checksum_of(members_))}};
  }

  /// Returns whether there is one to go on with. The ranks all begin as the first is.
  bool take_up_earlier_call(Monitor& monitor) {
    const std::filesystem::path& path = options_.checkpoint;
    const bool has_file = !path.empty() && has_contents(path);
    if (has_file && !world().agree(world().rank() == 0 && is_checkpoint_of_stack(path)))
      refuse("{} exists and is not the checkpoint of a stack. Remove it, or name another ⟦checkpoint⟧.", path.string());
    if (has_file && !options_.resume)
      monitor.tell("{} will be replaced. To go on from it instead, give ⟦resume⟧.", path.string());
    if (world().size() > 1) {
      const std::string all = fmt::format("{}", job());
      world().require_same(extend_crc(0, all.data(), all.size()), "members, loss, data or options",
                           "Each must make the same call, so seed whatever is random in those.");
    }
    if (has_file && options_.resume) {
      const std::unique_ptr<StackState> stored = read_stack(path, {.devices = "cpu"});
      if (!stored->progress || !have_one_layout(stored->members.layout, members_.layout) ||
          stored->members.size() != members_.size())
        refuse("{} is not a checkpoint of this stack. To start again, name another ⟦checkpoint⟧.", path.string());
      require_same_job(*stored->progress, path.string() + " is the checkpoint of another call");
      take_members_of(*stored);
      return true;
    }
    if (!options_.resume || !state_.progress) return false;
    // With a checkpoint that is yet to be written, this may be the next call of a script.
    if (!path.empty() && state_.progress->job != job()) return false;
    require_same_job(*state_.progress, "⟦resume⟧ cannot finish the stack's last fit()");
    return true;
  }

  void require_same_job(const FitProgress& earlier, const std::string& subject) {
    for (const auto& [name, now] : job()) {
      const std::string was = earlier.job.contains(name) ? earlier.job.at(name) : "";
      if (was == now) continue;
      refuse("{}: {}. Make the same call, or go on without ⟦resume⟧ from the stack that load() gives.", subject,
             name.starts_with("the ") ? name + " changed"
                                      : fmt::format("{} was {}, and is now {}", setting(name), excerpt(was), now));
    }
  }

  void take_members_of(StackState& stored) {
    members_.all = stored.members.all;
    std::vector<Part> parts = members_.learning_parts();
    if (options_.patience > 0) parts.push_back(Part::best_weights);
    for (const Part part : parts) {
      Buffer<float>& from = stored.members.vectors().all(part);
      std::copy_n(from.data(), from.size(), members_.vectors_to_change().all(part).data());
      from = {};
    }
    state_.progress = std::move(stored.progress);
  }

  void begin() {
    for (const Part part : world().size() > 1 ? members_.learning_parts() : std::vector<Part>()) {
      const Buffer<float>& all = members_.vectors_to_change().all(part);
      world().copy_from(0, std::span(all.data(), all.size()));
    }
    members_.forget_failed_moments();
    state_.input = {};
    state_.progress.emplace();
    for (Member& member : members_.all) {
      member.epoch_loss = {};
      state_.progress->members.push_back({static_cast<double>(member.step)});
    }
  }

  void make_plan() {
    int64_t longest_epoch = 1;
    for (size_t position = 0; Member & member : members_.all) {
      const size_t rows = data_.lengths().empty() ? options_.batch_size : data_.lengths()[position];
      const Split* split = splits_.empty() ? nullptr : &splits_[position % splits_.size()];
      give_rows(member, split != nullptr ? view_of(split->train) : Rows{static_cast<uint32_t>(rows)}, options_);
      if (split != nullptr && !split->valid.empty()) member.valid = view_of(split->valid);
      member.data_start = data_.start_of(position++);
      member.sums_across_epochs = true;
      longest_epoch = std::max(longest_epoch, member.steps_per_epoch());
    }

    const Network& network = state_.training.rbegin()->second->network;
    int64_t most_steps = 0;
    for (size_t position = 0; Member & member : members_.all) {
      const auto [steps, between] =
          plan_.members.emplace_back(plan_for(member, options_, valid_.has_value(), longest_epoch));
      const auto first_step = static_cast<int64_t>(state_.progress->members[position++].first_step);
      member.optimizer.schedule = schedule_of(options_, member, steps, first_step);
      plan_.points = std::max<size_t>(plan_.points, divided_up(steps, between));
      state_.work.add_training(network, static_cast<double>(steps) * member.batch_size, static_cast<double>(steps));
      most_steps = std::max(most_steps, steps);
    }
    state_.work.add_stack(network, static_cast<double>(most_steps), state_.where.engine != EngineKind::stacked);
    name_series();
  }

  void name_series() {
    const auto add = [&](const Losses& losses, const std::string& prefix) {
      const auto& first = losses.begin()->second->network.computation().records;
      for (const auto& [rows, graph] : losses) {
        constexpr auto kName = &graph::Computation::Record::name;
        if (!std::ranges::equal(graph->network.computation().records, first, {}, kName, kName))
          refuse("The loss records other values for a batch of {} rows. Record the same ones for all.", rows);
      }
      plan_.series.push_back(prefix + "loss");
      for (const auto& record : first) plan_.series.push_back(prefix + record.name);
    };
    add(state_.training, "");
    plan_.records = plan_.series.size() - 1;
    if (valid_) add(state_.validation, "valid_");
    for (const std::string& name : plan_.series) {
      if (name == "step" || std::ranges::count(plan_.series, name) > 1)
        refuse("The history has its own {}. Record that value under another name.", excerpt(name));
    }
  }

  void make_room(FitProgress& progress) const {
    const double bytes = 2.0 * sizeof(float) * members_.size() * plan_.series.size() * plan_.points;
    constexpr double kWorthAsking = 1 << 28;
    if (bytes > kWorthAsking && bytes > static_cast<double>(available_memory()))
      refuse("A history of {} points would take {}. Give a larger ⟦every⟧.", plan_.points, format_bytes(bytes));
    progress.record_sums.resize(members_.size() * plan_.records);
    progress.history.assign(members_.size() * plan_.series.size() * plan_.points, NAN);
  }

  /// They may come from a file.
  void check_sizes(const FitProgress& progress) const {
    bool fits = progress.record_sums.size() == members_.size() * plan_.records &&
                progress.history.size() == members_.size() * plan_.series.size() * plan_.points;
    for (size_t member = 0; member < members_.size(); ++member) {
      const auto [steps, between] = plan_.members[member];
      const FitProgress::OfMember& own = progress.members[member];
      const int64_t done = members_.all[member].step - static_cast<int64_t>(own.first_step);
      const bool is_at_point = members_.all[member].epoch_loss.weight == 0;
      fits &= done >= 0 && (own.has_ended != 0 ? done <= steps && is_at_point : done < steps) &&
              static_cast<int64_t>(own.points) == (done == steps ? divided_up(done, between) : done / between);
    }
    if (!fits) refuse("The checkpoint is damaged: it does not fit its own call. Remove it to start again.");
  }

  void for_each_best(const std::function<void(HostVectors<float>&, size_t)>& use) {
    for (size_t member = 0; member < members_.size(); ++member) {
      if (state_.progress->members[member].best_loss < INFINITY) use(members_.vectors_to_change(), member);
    }
  }

  void exchange_best() {
    for_each_best([&](HostVectors<float>& vectors, size_t member) {
      float* best = vectors.of(Part::best_weights, member);
      std::swap_ranges(best, best + members_.length(), vectors.of(members_.judged(), member));
    });
    state_.progress->shows_best = !state_.progress->shows_best;
  }

  void keep_best() {
    for_each_best([&](HostVectors<float>& vectors, size_t member) {
      for (const Part part : {Part::weights, members_.judged()})
        std::copy_n(vectors.of(Part::best_weights, member), members_.length(), vectors.of(part, member));
    });
  }

  void write_checkpoint() {
    if (options_.checkpoint.empty()) return;
    state_.progress->job = job();
    if (world().rank() == 0) write_stack(state_, options_.checkpoint);
    world().any(false);  // no rank goes on to read it before it is there
  }

  void name_failed_members(Monitor& monitor) {
    constexpr size_t kMostNamed = 10;
    auto failed = indices_where(members_.size(), [&](size_t member) {
      return !are_finite({members_.vectors().of(Part::weights, member), members_.layout.trained()});
    });
    const size_t count = failed.size();
    if (count == 0) return;
    failed.resize(std::min(count, kMostNamed));
    monitor.tell(
        "{} of {} members diverged, and their weights are no numbers: {}{}. Look for NaN in their data, or "
        "try a lower ⟦lr⟧ or ⟦clip=1⟧.",
        count, members_.size(), fmt::join(failed, ", "), count > kMostNamed ? " and more" : "");
  }

  StackState& state_;
  Members& members_;
  const FitOptions& options_;
  FitData data_;
  std::optional<FitData> valid_;
  std::vector<Split> splits_;
  FitPlan plan_;
  std::map<std::string, std::string> job_;
};

}  // namespace

FitHistory Stack::fit(const NamedArrays& data, const FitOptions& options, const Callbacks& callbacks) {
  check(options);
  return on_threads(state_->where.threads, [&] { return Fit(*state_, data, options).run(callbacks); });
}

std::vector<double> Stack::evaluate(const NamedArrays& data) {
  StackState& state = *state_;
  return on_threads(state.where.threads, [&] {
    const FitData valid(state.validation, data, members(), "evaluate()");
    std::vector<Member> own = state.members.all;
    std::map<size_t, std::vector<size_t>> by_rows;
    for (size_t member = 0; member < own.size(); ++member) {
      give_validation_rows(own[member], valid, member);
      by_rows[valid.is_specialised(own[member].valid.count) ? own[member].valid.count : 0].push_back(member);
    }
    std::vector<double> losses(members());
    for (const auto& entry : by_rows) {
      const std::vector<size_t>& slots = entry.second;
      const Network network = valid.network_for(own[slots[0]].valid.count, own[slots[0]].valid.count);
      const Backend backend = choose_backend(backend_requests(state.where, state.case_for_cpu()).front(),
                                             {network, own[0].batch_size, own.size()});
      Engines(state.members, own, network, valid.dataset(), {{backend, 0, own.size()}}, {state.members.judged()})
          .read([&](Engine& engine, size_t /*first*/) {
            for (auto slot = slots.begin(); const LossSum loss : engine.validate(slots)) losses[*slot++] = loss.mean();
          });
    }
    return losses;
  });
}

}  // namespace manyfit
