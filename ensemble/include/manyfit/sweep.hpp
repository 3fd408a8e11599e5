// Many settings, each on every fold and seed, in one call.
//
//     auto model = manyfit::sweep(table, {.target = {"price"}, .folds = 5, .vary = {{"lr", "log:1e-4:1e-1"}}});
//     auto best = model.leaderboard().trials.front();
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <manyfit/ensemble.hpp>

namespace manyfit {

/// Searches `options.vary`, ranks the trials, and keeps the members that `options.keep` chooses.
Ensemble sweep(Table table, const Options& options, const Callbacks& callbacks = {});

class Trials;

/// A sweep whose trials someone else proposes, a batch at a time. The table is prepared once, and all batches are
/// scored on the same rows.
///
///     manyfit::Study study(table, {.target = {"price"}, .folds = 5});
///     while (wants_more) optimizer.tell(study.run(optimizer.ask(16)));
///     auto model = study.finish();
class Study {
 public:
  Study(Table table, const Options& options, const Callbacks& callbacks = {});
  Study(Study&& other) noexcept;
  Study& operator=(Study&& other) noexcept;
  ~Study();

  /// The next points of the low-discrepancy sequence over `options.vary`, for an optimizer that wants a start.
  std::vector<Settings> ask(size_t count);
  /// Trains the batch at once, and returns its records in the same order. A proposal names any options that are held
  /// per member, or "width" and "depth"; if one is refused, none is tried.
  std::vector<TrialRecord> run(const std::vector<Settings>& proposals);
  /// Ranks all trials and selects. It ends the study.
  Ensemble finish();

 private:
  Trials& trials() const;

  std::unique_ptr<Trials> trials_;
  size_t asked_ = 0;
};

}  // namespace manyfit
