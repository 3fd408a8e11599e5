#pragma once

#include <cstddef>
#include <cstdint>

#include <manyfit/options.hpp>
#include <manyfit/task.hpp>

#include "lib/core/names.hpp"

namespace manyfit {

enum class Recipe : uint8_t { tuned, plain };
Names names_of(Recipe recipe);

/// All that a recipe may know of a table.
struct TableSize {
  size_t rows = 0;
  int numbers = 0;  ///< features that are numbers or dates
  Task task = Task::regression;
};

/// Fills in every setting that was left out. Its patience presumes validation rows. How columns are encoded does not
/// depend on `table`.
Options with_recipe(Options options, TableSize table = {});

}  // namespace manyfit
