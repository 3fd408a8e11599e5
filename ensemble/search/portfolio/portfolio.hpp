#pragma once

#include <vector>

#include "ensemble/search/space.hpp"

namespace manyfit {

/// The trials of the tuned recipe, by how they differ from its settings for the table. docs/training.md lists them.
/// They were chosen on 37 tables, as those that add most to a mix for their time.
class Portfolio {
 public:
  /// `usual` are complete options.
  explicit Portfolio(const Options& usual);

  /// Short schedules, which suit noisy tables.
  std::vector<Settings> quick() const;
  /// A long schedule that keeps its last weights. Those are of use only where a network can go on learning.
  Settings probe() const;
  /// Long schedules, for such tables.
  std::vector<Settings> thorough() const;
  /// All of these together may take as much work as this would.
  Settings allowance() const;
  /// For a time budget: an endless sequence around the quick and the thorough ones.
  Settings further(size_t index) const;

 private:
  int epochs(double fraction) const;

  int epochs_;
  Space around_quick_;
  Space around_thorough_;
};

}  // namespace manyfit
