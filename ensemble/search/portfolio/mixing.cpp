#include "ensemble/search/portfolio/mixing.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/assessment/conclusion.hpp"
#include "ensemble/options/operations.hpp"
#include "ensemble/run/time_budget.hpp"
#include "ensemble/search/portfolio/halves.hpp"
#include "ensemble/search/portfolio/portfolio.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// `given` with the encoding and the settings that the recipe chose for a mix. With a trial's settings alone, it would
/// choose those for members that are alike.
Options with_common_settings(Options given, const Options& complete) {
  for (const auto& [name, value] : settings_of(complete, 0)) {
    if (name != "patience") given.set(name, to_string(value));  // which follows each trial's epochs
  }
  given.scale = complete.scale;
  given.time_budget.reset();
  return given;
}

/// The quick trials, the probe, and then what seems worth its time. A checkpoint may have any number of them already.
class Mixer {
 public:
  Mixer(std::unique_ptr<Run> run, const Options& given)
      : options_(with_common_settings(checked(given), run->table().options())),
        trials_(std::move(run), options_),
        run_(trials_.run()) {
    const Portfolio portfolio(run_.table().options());
    const bool resumes = run_.resumes();
    trials_.add(resumes ? collect<Settings>(run_.stored_trials(), &TrialRecord::settings) : portfolio.quick(), false);
    trials_.start();
    std::optional<MixPlan>& kept = run_.search().plan;
    plan_ = kept ? *kept : kept.emplace(plan_of(portfolio));
  }

  /// What is trained depends on the table alone.
  Ensemble train_usual() {
    const size_t probe = plan_.quick;
    if (trials_.size() == probe && !run_.enrolment().has_refits()) trials_.add({plan_.probe}, false);
    const std::vector<size_t> first = indices(std::min(trials_.size(), probe + 1));
    run_.monitor().expect_more(trials_.size() == first.size() ? work_of(plan_.affordable) : 0);
    // If time runs out, some finished trials are worth more than all of them half done.
    if (options_.time_limit) trials_.train(indices(probe));
    trials_.train(first);

    // Only a half that found the probe useful may choose the thorough trials, or the other would have had a say.
    const Choosable choosable = where_useful(trials_, first, probe);
    run_.monitor().expect_more(0);
    if (trials_.size() == first.size() && std::ranges::max(choosable) > first.size()) add(plan_.affordable);
    if (trials_.size() > first.size()) trials_.train(indices(trials_.size() - first.size(), first.size()));
    return finish(choosable);
  }

  /// What is trained depends on the clock, and never on a score.
  Ensemble train_within(double seconds) {
    TimeBudget budget(run_, seconds);
    const auto train_from = [&](size_t first) {
      const size_t each = trials_.members_of(0).size();
      const size_t count = trials_.size() - first;
      budget.spend(indices(count * each, first * each), [&] { trials_.train(indices(count, first)); });
    };
    train_from(0);
    if (const size_t first = trials_.size(); first == plan_.quick) {
      std::vector<Settings> long_ones = plan_.thorough;
      long_ones.insert(long_ones.begin(), plan_.probe);
      if (add(fitted(std::move(long_ones), budget.work_left()))) train_from(first);
    }
    for (size_t first = trials_.size(); add(next_round(budget.work_left())); first = trials_.size()) {
      train_from(first);
      const auto make_room = [&] { drop_hopeless(trials_); };
      if (!attempt(run_.model(), run_.monitor(), make_room, "No more trials were tried")) break;
    }
    budget.close();
    return finish({SIZE_MAX, SIZE_MAX});
  }

 private:
  MixPlan plan_of(const Portfolio& portfolio) {
    const double before_thorough = work_of(portfolio.quick()) + work_of({portfolio.probe()});
    return {portfolio.quick().size(), portfolio.probe(), portfolio.thorough(),
            fitted(portfolio.thorough(), work_of({portfolio.allowance()}) - before_thorough), portfolio.spaces()};
  }

  /// One of an endless sequence.
  Settings further(size_t index) const {
    return Space(plan_.spaces[index % plan_.spaces.size()], options_.seed).sample(index / plan_.spaces.size());
  }

  double work_of(const std::vector<Settings>& proposals) {
    double work = 0;
    for (const Settings& settings : proposals) work += run_.enrolment().work_of(trials_.complete_options_of(settings));
    return work * static_cast<double>(trials_.members_of(0).size());
  }

  /// With fewer epochs, if they would take more than this work. The last ones go if that leaves too few epochs.
  std::vector<Settings> fitted(std::vector<Settings> proposals, double work) {
    constexpr double kLeastFraction = 0.4;  // below it, they are little more than the quick trials
    while (!proposals.empty() && work < kLeastFraction * work_of(proposals)) proposals.pop_back();
    const double fraction = proposals.empty() ? 1 : std::min(1.0, work / work_of(proposals));
    for (Settings& settings : proposals) {
      int& epochs = std::get<int>(settings.at("epochs"));
      epochs = std::max(1, static_cast<int>(fraction * epochs));
    }
    return proposals;
  }

  /// It takes about half of the work that is left, since the pace differs between shapes.
  std::vector<Settings> next_round(double work_left) {
    constexpr size_t kMostInRound = 16;
    constexpr size_t kMostPassedOver = 32;
    std::vector<Settings> proposals;
    double work = 0;
    for (size_t passed_over = 0;
         proposals.size() < kMostInRound && 2 * work < work_left && passed_over < kMostPassedOver;) {
      Settings settings = further(next_++);
      if (std::ranges::count(run_.search().trials, settings, &TrialRecord::settings) > 0) continue;  // before a resume
      if (const double own = work_of({settings}); work + own <= work_left) {
        work += own;
        proposals.push_back(std::move(settings));
      } else {
        ++passed_over;
      }
    }
    return proposals;
  }

  /// Returns whether there were any, and room for them. Finished training is not worth a refusal.
  bool add(const std::vector<Settings>& proposals) {
    const size_t each = trials_.members_of(0).size();
    const size_t total = trials_.size() + proposals.size();
    if (proposals.empty() || run_.monitor().stopped() || run_.enrolment().has_refits()) return false;
    if (total > kMaxTrials || total * each > kMaxMembers) return false;
    const auto options =
        collect<Options>(proposals, [&](const Settings& own) { return trials_.complete_options_of(own); });
    if (!run_.has_room_for(options, each)) return false;
    trials_.add(proposals, false);
    return true;
  }

  Ensemble finish(Choosable choosable) {
    return trials_.finish(kRecipeSearch, [&](Trials& trials, std::span<const size_t> scored) {
      select_by_halves(trials, scored, choosable);
    });
  }

  Options options_;
  Trials trials_;
  Run& run_;
  MixPlan plan_{};
  size_t next_ = 0;  ///< of the further trials
};

}  // namespace

bool will_mix(const Run& run, const Options& given) {
  const bool began_alike = run.resumes() && run.stored_trials().empty();
  return !began_alike && leaves_members_to_recipe(checked(given)) && run.table().data().validates();
}

Ensemble train_mixed(std::unique_ptr<Run> run, const Options& given) {
  Mixer mixer(std::move(run), given);
  return given.time_budget ? mixer.train_within(*given.time_budget) : mixer.train_usual();
}

}  // namespace manyfit
