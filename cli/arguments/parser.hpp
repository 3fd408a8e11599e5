#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

const Command& find_command(std::span<const Command> commands, const std::string& name);

/// Sorts the words after the command's name. Their values are judged later, by whatever uses them.
Arguments parse(const Command& command, const std::vector<std::string>& words);

/// Apart from `parse`, since a configuration file may give them too.
void require_operands(const Command& command, const Arguments& arguments);

}  // namespace manyfit::cli
