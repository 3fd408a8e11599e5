#pragma once

#include <cstddef>
#include <cstdint>

#include <manyfit/options.hpp>

#include "lib/core/names.hpp"

namespace manyfit {

enum class Recipe : uint8_t { tuned, plain };
Names names_of(Recipe recipe);

/// Fills in every setting that was left out, for a table of `rows` rows. Its patience presumes validation rows.
Options with_recipe(Options options, size_t rows);

}  // namespace manyfit
