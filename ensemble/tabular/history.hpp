// What an earlier model or a checkpoint settles for a run.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ensemble/options/operations.hpp"
#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// What the recipe and the group's own rows made of the options, for one group of `per`.
struct GroupRecipe {
  Spelling options;
  bool holds_nothing_out = false;  ///< since its rows could not be divided as the options say

  auto operator<=>(const GroupRecipe&) const = default;
};

/// For each group that trains, by its position in Features::groups.
using GroupRecipes = std::map<size_t, GroupRecipe>;

struct History {
  // Of the model that the members start from, if there is one.
  std::optional<Features> features{};
  Spelling of_model{};  ///< its targets, loss, scaling and shapes
  std::vector<std::span<const float>> weights{};

  // Of a checkpoint.
  Spelling of_recipe{};  ///< the settings that a recipe gave the run when it began
  Rules rules = Rules::current;
  bool lacks_refit = false;  ///< which today's recipe may want
  GroupRecipes of_groups{};  ///< in the form of `of_recipe`

  /// Of the whole table, if this run's is one of its groups.
  const Features* shared = nullptr;

  /// For one of the groups. Those that it knows nothing of start afresh.
  History of_group(size_t position, const Features& whole) const;
  /// Checked, and with what is settled where they have nothing.
  Options fill(Options options) const;
  /// The earlier model's encoding, which its weights were made for, with the rows and weights of `chosen`.
  Features adopt(const Features& chosen) const;
};

/// What weights depend on, beside the columns and the networks.
Spelling meaning_of(const Features& features);

}  // namespace manyfit
