#include "ensemble/training/recipe.hpp"

#include <algorithm>
#include <bit>

#include "ensemble/training/resampling.hpp"

namespace manyfit {
namespace {

template <class Option, class Value>
void unless_given(Option& option, Value value) {
  if (!option) option = std::move(value);
}

/// The textbook network. These values never change.
void fill_plain(Options& options) {
  unless_given(options.scale, "standard");
  unless_given(options.members, 8);
  unless_given(options.hidden, Widths{64, 64});
  unless_given(options.activation, "relu");
  unless_given(options.dropout, 0);
  unless_given(options.optimizer, "adam");
  unless_given(options.lr, 1e-3);
  unless_given(options.weight_decay, 0);
  unless_given(options.momentum, 0.9);
  unless_given(options.beta1, 0.9);
  unless_given(options.beta2, 0.999);
  unless_given(options.epsilon, 1e-8);
  unless_given(options.schedule, "constant");
  unless_given(options.warmup, 0);
  unless_given(options.decay_every, 0);
  unless_given(options.decay_factor, 0.1);
  unless_given(options.clip, 0);
  unless_given(options.batch_size, 64);
  unless_given(options.epochs, 100);
  unless_given(options.patience, 0);
}

/// What differs from plain: a wider network on a decaying rate, stopped early on held-out rows.
void fill_tuned(Options& options, size_t rows) {
  constexpr size_t kRowsToSpareSome = 100;
  constexpr size_t kRowsSeenInAll = 2'000'000;
  unless_given(options.hidden, Widths{128, 128});
  unless_given(options.optimizer, "adamw");
  unless_given(options.lr, 3e-3);
  unless_given(options.weight_decay, 0.01);
  unless_given(options.beta2, 0.95);
  unless_given(options.schedule, "cosine");
  unless_given(options.batch_size, std::clamp<size_t>(std::bit_floor(rows / 16), 16, 256));
  unless_given(options.epochs, std::clamp<size_t>(kRowsSeenInAll / std::max<size_t>(rows, 1), 4, 200));
  if (rows >= kRowsToSpareSome && !has_folds(options) && !options.bootstrap) unless_given(options.valid, 0.15);
  unless_given(options.patience, 30);
}

}  // namespace

Names names_of(Recipe /*tag*/) {
  static constexpr std::string_view kNames[]{"tuned", "plain"};
  return kNames;
}

Options with_recipe(Options options, size_t rows) {
  if (parse_choice<Recipe>("--recipe", options.recipe) == Recipe::tuned) fill_tuned(options, rows);
  fill_plain(options);
  return options;
}

}  // namespace manyfit
