#include "ensemble/tabular/recipe.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ensemble/options/networks.hpp"
#include "ensemble/options/operations.hpp"
#include "ensemble/tabular/loss_options.hpp"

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
  unless_given(options.category_embedding, 0);
  unless_given(options.label_smoothing, 0);
  unless_given(options.temperature, 1);
  fill_defaults(options);
}

constexpr double kVeryUneven = 0.1;

/// Folds let every row train most members and validate one.
void hold_out_by_size(Options& options, TableSize table) {
  constexpr double kFewRows = 100;
  const size_t rows = table.rows;
  constexpr size_t kRowsToSpareSome = 40;
  constexpr size_t kRowsToSpareMany = 1'000'000;
  constexpr double kManyRows = 100'000;
  if (rows < kRowsToSpareSome || has_folds(options) || options.valid || options.bootstrap) return;
  if (rows > kRowsToSpareMany) {
    options.valid = kManyRows / static_cast<double>(rows);
  } else if (options.group || is_in_time(options)) {
    options.valid = 0.15;
  } else {
    options.folds = 8;
  }
  // Where a few rows carry the loss, a member that lacks some of them is far off.
  if (table.evenness < kVeryUneven && table.evenness * static_cast<double>(rows) < kFewRows)
    unless_given(options.refit, true);
}

/// What the trials of a mix have in common. Narrow networks let it afford several, and small batches cost them little.
void fill_for_mix(Options& options, TableSize table) {
  const size_t largest_batch = std::clamp<size_t>(std::bit_floor(table.rows / 128), 64, 256);
  options.batch_size = std::clamp<size_t>(std::bit_floor(table.rows / 8), 16, largest_batch);
  options.hidden = Widths{64, 64, 64};
  options.frequency = 32;
  options.dropout = 0;
  options.schedule = "cosine";
  options.warmup = table.rows > 100'000 ? 0.1 : 1;
  if (table.evenness >= kVeryUneven) options.beta2 = 0.99;
}

/// RealMLP (Holzmüller et al. 2024), cut down to a size at which eight members take seconds.
void fill_for_perceptron(Options& options, TableSize table) {
  constexpr int kMostEmbeddedNumbers = 200;
  unless_given(options.scale, "smooth");
  unless_given(options.category_embedding, 8);
  unless_given(options.periodic, table.numbers <= kMostEmbeddedNumbers ? 16 : 0);
  unless_given(options.learned_scale, 30);
  unless_given(options.hidden, Widths{128, 128, 128});
  unless_given(options.activation, "mish");
  unless_given(options.dropout, 0.1);
  unless_given(options.dropout_fade, 0.5);
  unless_given(options.schedule, "cyclic");
  unless_given(options.batch_size, std::clamp<size_t>(std::bit_floor(table.rows / 8), 16, 256));
  unless_given(options.epochs,
               std::lround(std::clamp(10'000 / std::sqrt(static_cast<double>(table.rows + 1)), 3.0, 128.0)));
}

/// The same for every network, so that a sweep over them compares only their layers.
void fill_for_network(Options& options, TableSize table) {
  unless_given(options.schedule, "cosine");
  unless_given(options.warmup, 0.5);
  unless_given(options.clip, 1);
  unless_given(options.batch_size, std::clamp<size_t>(std::bit_floor(table.rows / 50), 16, 128));
  unless_given(options.epochs,
               std::lround(std::clamp(1500 / std::sqrt(static_cast<double>(table.rows + 1)), 3.0, 100.0)));
}

/// docs/training.md has the rule in words.
void fill_tuned(Options& options, TableSize table) {
  const bool is_left = leaves_members_to_recipe(options);
  hold_out_by_size(options, table);
  const bool validates = has_folds(options) || options.bootstrap || (options.valid && options.valid.fraction != 0);
  if (validates && is_in_time(options)) unless_given(options.refit, true);
  if (is_left && !is_in_time(options)) unless_given(options.scale, "ranked");  // ranks say little after a drift
  if (is_left && validates) fill_for_mix(options, table);
  if (named_networks(options).empty()) {
    fill_for_perceptron(options, table);
  } else {
    fill_for_network(options, table);
  }
  unless_given(options.temperature, table.task == Task::classification && validates ? 0 : 1);
  // Smoothed labels make a network doubt every row, so they need a temperature that is fitted.
  if (table.suits_smoothing && options.temperature == 0) unless_given(options.label_smoothing, 0.1);
  unless_given(options.optimizer, "adamw");
  unless_given(options.lr, 0.008);
  unless_given(options.weight_decay, 0.04);
  // Adam damps a large gradient that is rarer than its memory is long, which would bias the predictions.
  unless_given(options.beta2, table.evenness >= kUneven ? 0.95 : table.evenness >= kVeryUneven ? 0.99 : 0.999);
  unless_given(options.patience, options.epochs);  // never stops, but goes back to the best epoch
}

}  // namespace

Options with_recipe(Options options, TableSize table) {
  if (resolve(options).recipe == Recipe::tuned) fill_tuned(options, table);
  fill_plain(options);
  return options;
}

bool leaves_members_to_recipe(const Options& given) {
  const bool has_members =
      given.members || given.first_id > 0 || given.internal.members_alike || !given.init.empty() || given.per;
  const bool has_settings =
      !list_lengths(given).empty() || given.no_shuffle || given.per_device_batch || has_own_loss(given);
  // A row that validates twice would choose the mix that is scored on it.
  const bool validates_once = given.repeats == 1 && !given.bootstrap && given.row_sets.empty();
  return resolve(given).recipe == Recipe::tuned && !has_members && !has_settings && validates_once;
}

bool is_of_recipe(const std::string& name) {
  if (name == "average") return false;  // only the user chooses to have one
  return name == "valid" || name == "folds" || name == "refit" || spelled(with_recipe({})).contains(name);
}

}  // namespace manyfit
