#include "ensemble/search/searches.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

int most_epochs(Trials& trials, const std::vector<size_t>& numbers) {
  int epochs = 1;
  for (const size_t trial : numbers) epochs = std::max(epochs, trials.epochs_of(trial));
  return epochs;
}

}  // namespace

void run_all(Trials& trials, std::vector<size_t> all) {
  const std::optional<double> limit = trials.options().time_limit;
  if (!limit) return trials.train(all);

  // Some finished trials are worth more than all of them half done, so take a few at a time, and more while that is
  // quick.
  const Monitor& monitor = trials.run().monitor();
  size_t count = (size_t{4} * world().agree(thread_count()) * world().size() - 1) / trials.members_of(0).size() + 1;
  double last_took = *limit / 4;
  for (std::span left(all); !left.empty() && !monitor.stopped();) {
    const double start = monitor.seconds();
    count = std::min(count, left.size());
    trials.train(left.first(count));
    left = left.subspan(count);
    // A batch that took no longer than a smaller one shows that the device was not full.
    const double took = world().agree(monitor.seconds() - start);
    const bool grows = took < *limit / 20 || took < 1.3 * last_took;
    last_took = grows ? took : 0;
    count *= grows ? 2 : 1;
  }
}

void run_halving(Trials& trials, std::vector<size_t> alive) {
  constexpr int kUsualStages = 4;  // with more, the first cut comes so early that it only finds the fast starters
  const int factor = trials.settings().halving_factor;
  const auto room = std::min<size_t>(alive.size(), most_epochs(trials, alive));
  int stages = 1;
  for (size_t needed = factor; needed <= room && stages < trials.options().stages.value_or(kUsualStages);
       needed *= factor) {
    ++stages;
  }

  // Greedy selection gains from mixing, so a few more than the very best must reach the end.
  constexpr size_t kTrialsPerFinalist = 12;
  const size_t finalists = trials.settings().keep == Keep::greedy ? alive.size() / kTrialsPerFinalist : 1;
  const auto survivors = [&](size_t count) { return std::max(finalists, (count - 1) / factor + 1); };
  const auto reached_in = [&](int stage) { return std::pow(factor, stage + 1 - stages); };

  double whole_trials = 0;
  size_t count = alive.size();
  for (int stage = 0; stage < stages; ++stage, count = survivors(count)) {
    whole_trials += static_cast<double>(count) * (reached_in(stage) - (stage > 0 ? reached_in(stage - 1) : 0));
  }
  trials.run().weigh(whole_trials / static_cast<double>(alive.size()));

  std::erase_if(alive, [&](size_t trial) { return trials.is_cut(trial); });  // before a resume
  for (int& stage = trials.stage(); stage < stages; ++stage) {
    trials.train(alive, reached_in(stage));
    if (stage + 1 == stages || trials.run().monitor().stopped()) return;
    alive = trials.ranked(std::move(alive));
    const size_t going_on = survivors(alive.size());
    for (const size_t trial : std::span(alive).subspan(going_on)) trials.prune(trial);
    alive.resize(going_on);
  }
}

void run_pbt(Trials& trials, const std::vector<size_t>& population) {
  const int stages = std::min(trials.options().stages.value_or(10), most_epochs(trials, population));
  if (population.size() * stages > kMaxStages) {
    refuse("{} trials of {} stages have more history than a model holds ({} in all). Use fewer ⟦trials⟧ or ⟦stages⟧.",
           population.size(), stages, kMaxStages);
  }
  const Random random{trials.options().seed};
  for (int& stage = trials.stage(); stage < stages; ++stage) {
    const int done = stage + 1;
    trials.train(population, static_cast<double>(done) / stages);
    if (done == stages || trials.run().monitor().stopped()) return;

    const std::vector<size_t> order = trials.ranked(population);
    const auto scored = static_cast<size_t>(
        std::ranges::count_if(order, [&](size_t trial) { return trials[trial].score.has_value(); }));
    const size_t quarter = std::max<size_t>(1, order.size() / 4);
    const size_t parents = std::min(quarter, scored);
    if (parents == 0) return;
    for (const size_t trial : std::span(order).subspan(std::max(parents, std::min(scored, order.size() - quarter)))) {
      const uint64_t draw = uint64_t{trial} << 32 | done;
      const size_t parent = order[random.draw(Purpose::parent, draw).word[0] % parents];
      trials.inherit(trial, parent, trials.space().mutate(trials[parent].settings, draw));
    }
  }
}

}  // namespace manyfit
