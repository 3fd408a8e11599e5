#include <manyfit/sweep.hpp>

#include "ensemble/options/operations.hpp"
#include "ensemble/run/warnings.hpp"
#include "ensemble/search/searches.hpp"
#include "ensemble/search/selection.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

Search search_of(const Options& options, const Space& space) {
  const Search search =
      resolve(options).search.value_or(space.has_ranges() || options.trials ? Search::random : Search::grid);
  if (options.halving_factor && search != Search::halving) refuse("⟦halving_factor⟧ is for ⟦search=halving⟧.");
  if (options.stages && search != Search::halving && search != Search::pbt)
    refuse("⟦stages⟧ is for ⟦search=halving⟧ or pbt.");
  if (search == Search::pbt && !space.can_mutate()) {
    refuse("⟦search=pbt⟧ needs a setting that can change during training. Add ⟦vary=lr=log:1e-4:1e-1⟧, for example.");
  }
  return search;
}

std::vector<Settings> first_proposals(const Options& options, const Space& space, Search search) {
  constexpr int kUsualTrials = 32;
  const bool grid = search == Search::grid || (search != Search::random && !space.has_ranges() && !options.trials);
  const double count = grid ? space.grid_size() : options.trials.value_or(kUsualTrials);
  if (count > kMaxTrials) {
    refuse(
        "The grid has {:.0f} points, and a sweep takes {} trials at most. Use fewer values, or ⟦search=random⟧ "
        "⟦trials=100⟧.",
        count, kMaxTrials);
  }
  if (options.trials && *options.trials != count) {
    refuse("The grid has {:.0f} points, not the {} of ⟦trials⟧. Drop ⟦trials⟧, or use ⟦search=random⟧.", count,
           *options.trials);
  }
  const auto propose = [&](size_t trial) { return grid ? space.grid_point(trial) : space.sample(trial); };
  return collect<Settings>(indices(static_cast<size_t>(count)), propose);
}

/// Names what makes a sweep less than it seems. Trials always differ by their seeds, so a ranking alone does not show
/// it.
void warn_of_little_variety(Trials& trials, size_t count) {
  const Space& space = trials.space();
  Monitor& monitor = trials.run().monitor();
  for (const auto& [name, needs] : idle_settings(trials.run().model().members)) {
    if (space.varies(name)) monitor.tell("{} varies, but has no effect without {}.", name, needs);
  }
  for (const auto& [name, length] : list_lengths(trials.options())) {
    if (space.varies(name) && name != "patience") monitor.tell("{} varies, so {} is not used.", name, setting(name));
  }
  if (count == 1) {
    monitor.tell("This sweep has one trial. Give ⟦vary⟧ a list with slashes or a range, such as ⟦vary=hidden=16/32⟧.");
  } else if (!space.has_ranges() && static_cast<double>(count) > space.grid_size()) {
    monitor.tell("There are {} trials of only {:.0f} different settings. To average over seeds, use ⟦members⟧ instead.",
                 count, space.grid_size());
  }
}

std::string as_text(std::span<const Settings> trials) {
  std::string text;
  for (const Settings& settings : trials) {
    for (const auto& [name, value] : settings) text += fmt::format("{}={},", name, to_string(value));
    text += ";";
  }
  return text;
}

}  // namespace

Ensemble sweep(Table table, const Options& options, const Callbacks& callbacks) {
  const Space space(options.vary, options.seed);
  const Search search = search_of(checked(options), space);
  const std::vector<Settings> proposals = first_proposals(options, space, search);
  return on_threads(checked(options).threads, [&] {
    Trials trials(std::move(table), options, callbacks);
    const bool pauses = search == Search::halving || search == Search::pbt;
    const std::vector<size_t> all = trials.add(proposals, pauses);
    warn_of_little_variety(trials, all.size());
    trials.start();
    switch (search) {
      case Search::halving: run_halving(trials, all); break;
      case Search::pbt: run_pbt(trials, all); break;
      default: run_all(trials, all);
    }
    return trials.finish(name_of(search), select_greedily);
  });
}

Study::Study(Table table, const Options& options, const Callbacks& callbacks) {
  if (options.search || options.trials || options.halving_factor || options.stages) {
    refuse("A study runs the trials that it is given, so it takes no search, trials, halving_factor or stages.");
  }
  if (!options.checkpoint.empty() || options.resume)
    refuse("A study has no checkpoint: its caller holds the state of the search.");
  with_threads(checked(options).threads,
               [&] { trials_ = std::make_unique<Trials>(std::move(table), options, callbacks); });
}

Study::Study(Study&& other) noexcept = default;
Study& Study::operator=(Study&& other) noexcept = default;
Study::~Study() = default;

Trials& Study::trials() const {
  if (!trials_) refuse("The study has been finished.");
  return *trials_;
}

std::vector<Settings> Study::ask(size_t count) {
  std::vector<Settings> proposals(count);
  for (Settings& proposal : proposals) proposal = trials().space().sample(asked_++);
  return proposals;
}

std::vector<TrialRecord> Study::run(const std::vector<Settings>& proposals) {
  const auto settings = collect<Settings>(proposals, checked_settings);
  return on_threads(trials().options().threads, [&] {
    world().require_same(std::hash<std::string>()(world().size() > 1 ? as_text(settings) : ""), "trials",
                         "All must run the same, so give their optimizers one seed.");
    const std::vector<size_t> batch = trials().add(settings, false);
    trials().run().require_same_on_all_ranks();
    trials().run().monitor().forget_stop();
    trials().train(batch);
    return collect<TrialRecord>(batch, [&](size_t trial) { return trials()[trial]; });
  });
}

Ensemble Study::finish() {
  Ensemble ensemble = on_threads(trials().options().threads, [&] { return trials().finish("study", select_greedily); });
  trials_.reset();
  return ensemble;
}

}  // namespace manyfit
