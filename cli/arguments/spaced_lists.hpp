#pragma once

#include <span>
#include <string>

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

/// In `--hidden 64 64` the second number is taken for a file. If there is none of that name, and the command has its
/// operands without it, this refuses the words and says how the list is written. Likewise for `--refit false`.
void refuse_spaced_lists(const Command& command, std::span<const std::string> words, const Arguments& arguments);

}  // namespace manyfit::cli
