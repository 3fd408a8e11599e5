#include <manyfit/sweep.hpp>

#include "ensemble/search/searches.hpp"
#include "ensemble/training/option_table.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

// Copies of the weights that a search holds: the result and one for scoring, and for a member that pauses its vectors.
constexpr int kCopies = 2;
constexpr int kCopiesWhenPausing = 6;

template <class Work>
auto on_threads(int threads, const Work& work) {
  std::optional<decltype(work())> result;
  with_threads(threads, [&] { result = work(); });
  return std::move(*result);
}

Search search_of(const Options& options, const Space& space) {
  const Search search = options.search                         ? parse_choice<Search>("--search", *options.search)
                        : space.has_ranges() || options.trials ? Search::random
                                                               : Search::grid;
  if (options.reduction && search != Search::halving) refuse("--reduction is for --search halving.");
  if (options.rounds && search != Search::halving && search != Search::pbt)
    refuse("--rounds is for --search halving or pbt.");
  if (search == Search::pbt && !space.can_mutate()) {
    refuse("--search pbt needs a setting that can change during training. Add --vary lr=log:1e-4:1e-1, for example.");
  }
  return search;
}

std::vector<Settings> first_proposals(const Options& options, const Space& space, Search search) {
  constexpr int kUsualTrials = 32;
  const bool grid = search == Search::grid || (search != Search::random && !space.has_ranges() && !options.trials);
  const double count = grid ? space.grid_size() : options.trials.value_or(kUsualTrials);
  if (count > Model::kMaxTrials) {
    refuse(
        "The grid has {:.0f} points, and a sweep takes {} trials at most. Use fewer values, or --search random "
        "--trials 100.",
        count, Model::kMaxTrials);
  }
  if (options.trials && *options.trials != count) {
    refuse("The grid has {:.0f} points, not the {} of --trials. Drop --trials, or use --search random.", count,
           *options.trials);
  }
  std::vector<Settings> proposals(static_cast<size_t>(count));
  for (size_t i = 0; i < proposals.size(); ++i) proposals[i] = grid ? space.grid_point(i) : space.sample(i);
  return proposals;
}

}  // namespace

Ensemble sweep(Table table, const Options& options, const Callbacks& callbacks) {
  const Space space(options.vary, options.seed);
  const Search search = search_of(checked(options), space);
  const std::vector<Settings> proposals = first_proposals(options, space, search);
  return on_threads(options.threads, [&] {
    Trials trials(std::move(table), options, callbacks);
    switch (search) {
      case Search::halving: run_halving(trials, trials.add(proposals, kCopiesWhenPausing)); break;
      case Search::pbt: run_pbt(trials, trials.add(proposals, kCopiesWhenPausing)); break;
      default: run_all(trials, trials.add(proposals, kCopies));
    }
    return trials.finish(name_of(search));
  });
}

Study::Study(Table table, const Options& options, const Callbacks& callbacks) {
  if (options.search || options.trials || options.reduction || options.rounds) {
    refuse("A study runs the trials that it is given, so it takes no search, trials, reduction or rounds.");
  }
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
  return on_threads(trials().options().threads, [&] {
    const std::vector<size_t> batch = trials().add(proposals, kCopies);
    trials().train(batch);
    std::vector<TrialRecord> records(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) records[i] = trials()[batch[i]];
    return records;
  });
}

Ensemble Study::finish() {
  Ensemble ensemble = on_threads(trials().options().threads, [&] { return trials().finish("study"); });
  trials_.reset();
  return ensemble;
}

}  // namespace manyfit
