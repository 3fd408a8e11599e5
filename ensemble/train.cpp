#include <manyfit/detail/own_code.hpp>
#include <manyfit/ensemble.hpp>

#include "ensemble/run/run.hpp"
#include "ensemble/run/warnings.hpp"
#include "ensemble/tabular/groups/prepared_groups.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"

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

}  // namespace

Ensemble train(Table table, const Options& options, const Callbacks& callbacks) {
  for (const std::string& name : options_deciding(Decides::search)) {
    if (!options.get(name).empty()) refuse("{} is for sweep, not for train.", setting(name));
  }
  return on_threads(checked(options).threads, [&] {
    Run run(std::move(table), detail::with_stack_files(options), callbacks);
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
    run.train(members);
    run.monitor().report();
    // Each group accounts for its own, unless none has a member left.
    if (groups == nullptr || model.with_weights().empty())
      account_for_failures(model.members, model.features.scale, run.monitor());
    model.share_equally(members);
    return to_ensemble(run.finish());
  });
}

}  // namespace manyfit
