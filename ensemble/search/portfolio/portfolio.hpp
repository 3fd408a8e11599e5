#pragma once

#include <vector>

#include <manyfit/options.hpp>
#include <manyfit/results.hpp>

namespace manyfit {

/// The trials of the tuned recipe, by how they differ from its settings for the table. docs/training.md lists them.
/// They were chosen on 37 tables, as those that add most to a mix for their time.
class Portfolio {
 public:
  /// `usual` are complete options.
  explicit Portfolio(const Options& usual) : epochs_(usual.epochs[0]) {}

  /// Short schedules, which suit noisy tables.
  std::vector<Settings> quick() const;
  /// A long schedule that keeps its last weights. Those are of use only where a network can go on learning.
  Settings probe() const;
  /// Long schedules, for such tables.
  std::vector<Settings> thorough() const;
  /// All of these together may take as much work as this would.
  Settings allowance() const;
  /// For a time budget: the settings around the thorough trials, and those around the quick ones.
  std::vector<std::vector<Vary>> spaces() const;

 private:
  int epochs(double fraction) const;

  int epochs_;
};

}  // namespace manyfit
