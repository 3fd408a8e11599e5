#include <manyfit/detail/own_code.hpp>
#include <manyfit/ensemble.hpp>

#include "ensemble/run/run.hpp"
#include "ensemble/run/time_budget.hpp"
#include "ensemble/run/warnings.hpp"
#include "ensemble/search/portfolio/mixing.hpp"
#include "ensemble/tabular/groups/prepared_groups.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// A value that is the recipe's own may only have come from an earlier model's options.
void warn_of_idle_settings(const Options& options, std::span<const MemberState> members, Monitor& monitor) {
  const Options usual = with_recipe({.recipe = options.recipe, .network = options.network}, {});
  for (const auto& [name, needs] : idle_settings(members)) {
    if (!options.get(name).empty() && options.get(name) != usual.get(name))
      monitor.tell("{} has no effect without {}.", setting(name), needs);
  }
}

/// More seeds are all that time can buy members that must be alike.
void add_members_in_time(Run& run, TimeBudget& budget) {
  constexpr size_t kEnough = 1024;  // the error has long been flat by then
  const std::vector<MemberState>& members = run.model().members;
  const std::span complete(&run.table().options(), 1);
  const size_t each = run.model().folds;
  while (!run.monitor().stopped() && !run.enrolment().has_refits()) {
    const size_t wanted = std::min(members.size(), kEnough - std::min(kEnough, members.size()));
    const double affordable = budget.work_left() / budget.work_of(indices(members.size())) * members.size();
    const size_t count = static_cast<size_t>(std::min<double>(wanted, affordable)) / each * each;
    if (count == 0 || !run.has_room_for(complete, count)) return;
    const std::vector<size_t> more = run.enrol(complete, count, false);
    budget.spend(more, [&] { run.train(more); });
  }
}

Ensemble train_alike(Run& run, const Options& options) {
  const Options& complete = run.table().options();
  Model& model = run.model();
  const size_t count = complete.members.value_or(0);
  if (has_folds(options) && options.first_id == 0 && count < model.folds)
    run.monitor().tell("With ⟦members={}⟧ only that many of the {} folds are validated on.", count, model.folds);
  const PreparedGroups* groups = run.table().groups();
  const std::vector<size_t> members =
      run.enrol(groups != nullptr ? groups->options() : std::vector{complete}, count, false);
  warn_of_idle_settings(complete, model.members, run.monitor());
  run.resume();
  run.require_same_on_all_ranks();
  if (options.time_budget) {
    TimeBudget budget(run, *options.time_budget);
    budget.spend(members, [&] { run.train(members); });
    add_members_in_time(run, budget);
    budget.close();
  } else {
    run.train(members);
  }
  run.monitor().report();
  // Each group accounts for its own, unless none has a member left.
  if (groups == nullptr || model.with_weights().empty())
    account_for_failures(model.members, model.features.scale, run.monitor());
  model.share_equally(indices(run.enrolment().size()));
  return to_ensemble(run.finish());
}

}  // namespace

Ensemble train(Table table, const Options& options, const Callbacks& callbacks) {
  for (const std::string& name : options_deciding(Decides::search)) {
    if (!options.get(name).empty()) refuse("{} is for sweep, not for train.", setting(name));
  }
  TimeBudget::check(options);
  return on_threads(checked(options).threads, [&] {
    auto run = std::make_unique<Run>(std::move(table), detail::with_stack_files(options), callbacks);
    return will_mix(*run, options) ? train_mixed(std::move(run), options) : train_alike(*run, options);
  });
}

}  // namespace manyfit
