// Options once they are checked and typed. This is all that the training loop knows of them. Each field has the name of
// its option, and its row in option_table.cpp says which.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include <manyfit/per_member.hpp>

#include "ensemble/options/choices.hpp"
#include "lib/engine/backend.hpp"
#include "lib/nn/blueprint.hpp"

namespace manyfit {

/// What a network asks of its data. The defaults are a perceptron's.
struct NetworkNeeds {
  Channels channels = Channels::last;
  int64_t tokens = 0;       ///< its inputs are ids below this count; 0 if they are numbers
  bool mixes_rows = false;  ///< in training, as batch normalisation does
};

/// One member's. The defaults are the textbook network of the `plain` recipe, and never change.
struct MemberSettings {
  uint64_t seed = 0;

  std::string network{};  ///< without one, the next group makes a perceptron
  NetworkNeeds needs{};

  Widths hidden{64, 64};
  Activation activation = Activation::relu;
  Norm norm = Norm::none;
  Block block = Block::plain;
  int periodic = 0;
  double frequency = 4;
  double learned_scale = 0;
  double dropout = 0;
  double dropout_fade = 0;

  OptimizerKind optimizer = OptimizerKind::adam;
  double lr = 1e-3;
  double weight_decay = 0;
  double momentum = 0.9;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double clip = 0;
  double average = 0;

  ScheduleKind schedule = ScheduleKind::constant;
  double warmup = 0;
  int decay_every = 0;
  double decay_factor = 0.1;
  int batch_size = 64;
  int epochs = 100;
  int patience = 0;
  bool no_shuffle = false;

  /// Whether an epoch leaves out its short last batch, whose statistics would be noise. Unless the rows are shuffled,
  /// the same ones would be lost each time, so then only a lone row goes.
  bool drops_last(size_t rows) const {
    const auto full = static_cast<size_t>(batch_size);
    const size_t rest = rows % full;
    return needs.mixes_rows && rows > full && (rest == 1 || (!no_shuffle && 2 * rest < full));
  }

  /// Whether training for more epochs would have taken the same steps so far.
  bool can_be_extended() const {
    return (schedule == ScheduleKind::constant || (schedule == ScheduleKind::step && decay_every > 0)) &&
           (dropout == 0 || dropout_fade == 0);
  }
};

/// Where members train, and for how long a time. None of it changes what a member becomes.
struct RunSettings {
  std::string devices = "auto";
  SplitBy split = SplitBy::members;
  int accumulate = 1;
  EngineKind engine = EngineKind::automatic;
  Precision precision = Precision::fp32;
  int threads = 0;
  std::optional<double> memory_limit{};
  std::optional<double> time_limit{};
  std::filesystem::path checkpoint{};
  double checkpoint_every = 60;
};

struct SearchSettings {
  std::optional<Search> search{};
  Keep keep = Keep::greedy;
  int halving_factor = 3;
};

/// How a table becomes training data, where that is a choice among names.
struct TableSettings {
  Recipe recipe = Recipe::tuned;
  std::optional<Task> task{};
  Scale scale = Scale::standard;
  std::optional<Loss> loss{};
  LrScaling lr_scaling = LrScaling::none;
};

}  // namespace manyfit
