#pragma once

#include <span>
#include <string>

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

/// "DATA"
std::string placeholder(const Operand& operand);
/// "manyfit train DATA... [FLAGS]"
std::string usage(const Command& command);

std::string help(const Command& command);
/// The help of the whole program.
std::string overview(std::span<const Command> commands);

}  // namespace manyfit::cli
