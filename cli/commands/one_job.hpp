// A launcher's processes are ranks of one job. Those that were meant as a job each must not be taken for that.
#pragma once

#include <filesystem>

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

/// Refuses ranks whose commands differ in more than where each finds its inputs and what it runs on.
void require_same_command(const Command& command, const Arguments& arguments);

/// Refuses ranks that name different files for the model, and warns of those that name it in another folder.
void require_same_model_path(const std::filesystem::path& path);

/// Waits for all ranks. If any was interrupted, all then are.
void spread_interruption();

}  // namespace manyfit::cli
