#include <manyfit/detail/command_line.hpp>
#include <manyfit/ensemble.hpp>

#include "ensemble/options/option_table.hpp"
#include "ensemble/options/recipe.hpp"
#include "ensemble/training/checkpoint.hpp"
#include "ensemble/training/finish.hpp"
#include "ensemble/training/idle_settings.hpp"
#include "ensemble/training/refit.hpp"
#include "ensemble/training/sharing.hpp"
#include "ensemble/training/waves.hpp"
#include "ensemble/training/where.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// A value that is the recipe's own may only have come from an earlier model's options.
void warn_of_idle_settings(Roster& roster) {
  const Options& options = roster.job().options();
  const Options usual = with_recipe({.recipe = options.recipe}, {});
  for (const auto& [name, needs] : idle_settings(roster.model())) {
    if (options.get(name) != usual.get(name))
      roster.monitor().notify(fmt::format("{} has no effect without {}.", detail::flag_of(name), needs));
  }
}

}  // namespace

Ensemble train(Table table, const Options& options, const Callbacks& callbacks) {
  for (const std::string& name : options_deciding(Decides::search)) {
    if (!options.get(name).empty()) refuse("{} is for sweep, not for train.", detail::flag_of(name));
  }
  Monitor monitor(callbacks, options.time_limit);
  std::optional<Ensemble> ensemble;
  with_threads(threads_of(options), [&] {
    const Job job(std::move(table), options, callbacks.notify, beginning_of(options));
    Roster roster(job, monitor);
    const size_t count = job.options().members.value_or(0);
    if (has_folds(options) && options.first_id == 0 && count < job.splits().size()) {
      monitor.notify(
          fmt::format("With -n {} only that many of the {} folds are validated on.", count, job.splits().size()));
    }
    check_room(job, roster.parameters_of(job.options(), count), count, !options.checkpoint.empty());
    const std::vector<size_t> members = roster.enrol(std::make_shared<Options>(job.options()), count);
    warn_of_idle_settings(roster);
    start_from_checkpoint(roster);
    check_that_ranks_agree(roster);
    train_in_waves(roster, members);
    monitor.report();
    account_for_failures(roster);
    share_equally(roster.model(), members);
    refit_members(roster);
    ensemble = finish(roster);
  });
  return *ensemble;
}

}  // namespace manyfit
