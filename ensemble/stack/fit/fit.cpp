// A stack's own loss, inside the engine: what happens around the loop of one call.
#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "ensemble/stack/fit/fit_loop.hpp"
#include "ensemble/stack/fit/resuming.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

std::string first_few(std::span<const size_t> members) {
  constexpr size_t kMost = 10;
  return fmt::format("{}{}", fmt::join(members.first(std::min(members.size(), kMost)), ", "),
                     members.size() > kMost ? " and more" : "");
}

/// One call of `fit`. Whatever happens, it leaves the members with all their steps, and with none of its rows.
class Fit {
 public:
  Fit(StackState& state, const NamedArrays& arrays, const FitOptions& options, const Callbacks& callbacks)
      : state_(state),
        members_(state.members),
        call_(state, arrays, options),
        monitor_(callbacks, options.time_limit) {}
  Fit(Fit&&) = delete;
  ~Fit() { leave_plan(members_); }

  FitHistory run() {
    const bool resumes = take_up_earlier_call(state_, call_, monitor_);
    if (!resumes) begin();
    state_.input = {};
    state_.tapes.clear();
    std::optional<FitPlan> plan;
    std::optional<FitLoop> loop;
    FitHistory history;
    try {
      plan.emplace(plan_fit(state_, call_));
      resumes ? check_progress(state_, *plan) : make_room(*plan);
      if (state_.progress->shows_best) exchange_best();
      history = train(loop.emplace(state_, *plan, *state_.progress, monitor_));
    } catch (...) {
      state_.progress.reset();  // it may be halfway through a point
      members_.vectors();       // from the loop's devices, while it has them
      throw;
    }
    name_failed_members();
    return history;
  }

 private:
  /// The ranks all begin as the first is.
  void begin() {
    for (const Part part : world().size() > 1 ? members_.learning_parts() : std::vector<Part>()) {
      const Buffer<float>& all = members_.vectors_to_change().all(part);
      world().copy_from(0, std::span(all.data(), all.size()));
    }
    members_.forget_failed_moments();
    state_.progress.emplace();
    for (Member& member : members_.all) {
      member.epoch_loss = {};
      state_.progress->members.push_back({static_cast<double>(member.step)});
    }
  }

  void make_room(const FitPlan& plan) {
    const double bytes = 2.0 * sizeof(float) * members_.size() * plan.series.size() * plan.points;
    constexpr double kWorthAsking = 1 << 28;
    if (bytes > kWorthAsking && bytes > static_cast<double>(available_memory()))
      refuse("A history of {} points would take {}. Give a larger ⟦every⟧.", plan.points, format_bytes(bytes));
    state_.progress->record_sums.resize(members_.size() * plan.records);
    state_.progress->history.assign(members_.size() * plan.series.size() * plan.points, NAN);
  }

  FitHistory train(FitLoop& loop) {
    const FitOptions& options = call_.options;
    const double leg = options.checkpoint.empty() ? INFINITY : options.checkpoint_every;
    bool is_unfinished = true;
    for (monitor_.begin_leg(leg); (is_unfinished = loop.train()) && !monitor_.stopped(); monitor_.begin_leg(leg)) {
      loop.gather();
      write_checkpoint(state_, call_, monitor_);
    }
    monitor_.agree_on_stopping();
    monitor_.report();
    FitHistory history = loop.history();
    if (options.patience > 0) name_unjudged_members();
    is_unfinished ? exchange_best() : keep_best();
    if (is_unfinished || options.resume) state_.progress->job = call_.job();
    write_checkpoint(state_, call_, monitor_);
    if (state_.progress->job.empty()) state_.progress.reset();
    return history;
  }

  void for_each_best(const std::function<void(HostVectors<float>&, size_t)>& use) {
    for (size_t member = 0; member < members_.size(); ++member) {
      if (state_.progress->members[member].best_loss < INFINITY) use(members_.vectors_to_change(), member);
    }
  }

  void exchange_best() {
    for_each_best([&](HostVectors<float>& vectors, size_t member) {
      float* best = vectors.of(Part::best_weights, member);
      float* judged = vectors.of(members_.judged(), member);
      std::swap_ranges(best, best + members_.length(), judged);
      // The average of a member that has none is its weights.
      if (members_.judged() == Part::average && members_.all[member].optimizer.average == 0)
        std::copy_n(judged, members_.length(), vectors.of(Part::weights, member));
    });
    state_.progress->shows_best = !state_.progress->shows_best;
  }

  void keep_best() {
    for_each_best([&](HostVectors<float>& vectors, size_t member) {
      for (const Part part : {Part::weights, members_.judged()})
        std::copy_n(vectors.of(Part::best_weights, member), members_.length(), vectors.of(part, member));
    });
  }

  bool has_diverged(size_t member) {
    return !are_finite({members_.vectors().of(Part::weights, member), members_.layout.trained()});
  }

  void name_failed_members() {
    const auto failed = indices_where(members_.size(), [&](size_t member) { return has_diverged(member); });
    if (failed.empty()) return;
    monitor_.tell(
        "{} of {} members diverged, and their weights are no numbers: {}. Look for NaN in their data, or "
        "try a lower ⟦lr⟧ or ⟦clip=1⟧.",
        failed.size(), members_.size(), first_few(failed));
  }

  void name_unjudged_members() {
    const auto unjudged = indices_where(members_.size(), [&](size_t member) {
      const FitProgress::OfMember& own = state_.progress->members[member];
      return own.has_ended != 0 && own.best_loss == INFINITY && !has_diverged(member);
    });
    if (unjudged.empty()) return;
    monitor_.tell(
        "{} of {} members never had a validation loss that was a number, so ⟦patience⟧ could not judge them: {}. Look "
        "for NaN in their validation rows.",
        unjudged.size(), members_.size(), first_few(unjudged));
  }

  StackState& state_;
  Members& members_;
  FitCall call_;
  Monitor monitor_;
};

}  // namespace

FitHistory Stack::fit(const NamedArrays& data, const FitOptions& options, const Callbacks& callbacks) {
  return on_threads(state_->where.threads, [&] { return Fit(*state_, data, options, callbacks).run(); });
}

}  // namespace manyfit
