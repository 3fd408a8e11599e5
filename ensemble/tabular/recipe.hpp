#pragma once

#include <cstddef>

#include <manyfit/options.hpp>
#include <manyfit/task.hpp>

namespace manyfit {

/// An evenness below this is that of a rare class, or of heavy weights or tails.
constexpr double kUneven = 0.25;

/// All that a recipe may know of a table.
struct TableSize {
  size_t rows = 0;
  int numbers = 0;  ///< features that are numbers or dates
  Task task = Task::regression;
  /// From 0 to 1: about what fraction of the rows carry the loss, where weights are uneven or an event is rare.
  double evenness = 1;
  /// Whether its rows are images or sequences of several classes, all of them common, for the built-in loss.
  bool suits_smoothing = false;
};

/// Fills in every setting that was left out. Its patience presumes validation rows. How columns are encoded does not
/// depend on `table`.
Options with_recipe(Options options, TableSize table = {});

/// Whether the tuned recipe may try settings of its own and keep a mix of them, should there be validation rows.
bool leaves_members_to_recipe(const Options& given);

/// Whether any recipe fills in this option.
bool is_of_recipe(const std::string& name);

}  // namespace manyfit
