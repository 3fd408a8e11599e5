// What an earlier model or a checkpoint settles for a run.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ensemble/options/operations.hpp"
#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

struct History {
  // Of the model that the members start from, if there is one.
  std::optional<Features> features{};
  Spelling of_model{};  ///< its targets, loss, scaling and shapes
  std::vector<std::span<const float>> weights{};

  // Of a checkpoint.
  Spelling of_recipe{};  ///< the settings that a recipe gave the run when it began
  Rules rules = Rules::current;
  bool lacks_refit = false;  ///< which today's recipe may want

  /// Of the whole table, if this run's is one of its groups.
  const Features* shared = nullptr;

  /// Checked, and with what is settled where they have nothing.
  Options fill(Options options) const;
  /// The earlier model's encoding, which its weights were made for, with the rows and weights of `chosen`.
  Features adopt(const Features& chosen) const;
};

/// What weights depend on, beside the columns and the networks.
Spelling meaning_of(const Features& features);

}  // namespace manyfit
