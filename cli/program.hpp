#pragma once

#include <string>
#include <vector>

namespace manyfit::cli {

/// Runs the command that `words` name, and returns the exit status. It takes over the process's signals.
int run_program(const std::vector<std::string>& words);

}  // namespace manyfit::cli
