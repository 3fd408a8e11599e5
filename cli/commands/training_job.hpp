// What every command that trains has in common.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <manyfit/ensemble.hpp>

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

Flags training_flags();

/// The data files, and then the flags that say how to read them, as they were typed.
std::vector<std::string> source_of(const Arguments& arguments);

using Trainer = std::function<Ensemble(Table, const Options&, const Callbacks&)>;

struct TrainedModel {
  Ensemble model;
  std::filesystem::path path;
  double seconds;
};

/// Checks the output's path, reads the data, calls `trainer` with progress and Ctrl-C seen to, and saves the result.
TrainedModel train_and_save(const Arguments& arguments, const Trainer& trainer);

/// The ensemble against its mean member, and where it was saved.
std::string describe_training(const TrainedModel& trained, const std::string& trials = "");

}  // namespace manyfit::cli
