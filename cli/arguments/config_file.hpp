#pragma once

#include <filesystem>

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

/// Adds the settings of a TOML file that `arguments` lacks. Its keys are the names of the command's flags and operands.
void add_config_file(const std::filesystem::path& path, const Command& command, Arguments& arguments);

}  // namespace manyfit::cli
