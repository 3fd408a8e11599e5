// A command is plain data. The parser, the help and the configuration file all work from it.
#pragma once

#include <string>
#include <vector>

#include "cli/arguments/arguments.hpp"

namespace manyfit::cli {

struct Flag {
  std::string name;   ///< "batch_size", which is --batch-size
  std::string group;  ///< its heading in the help
  std::string value;  ///< a placeholder such as "ROWS"; empty for a switch
  std::string help;
  char letter = 0;             ///< the n of -n
  bool adds_up = false;        ///< whether a repeat adds to the earlier values, rather than replacing them
  bool has_commas = false;     ///< whether commas part its items, as in 64,64. Slashes part the values of members.
  bool takes_columns = false;  ///< whether those items are the names of columns
};

using Flags = std::vector<Flag>;

/// A word that is known by its position.
struct Operand {
  std::string name;
  std::string help;
  bool several = false;
};

struct Example {
  std::string purpose;
  std::string arguments;  ///< what follows the command's name
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Operand> operands{};
  Flags flags{};
  std::vector<Example> examples{};
  void (*run)(const Arguments&) = nullptr;
  bool spans_ranks = false;  ///< whether the processes of an MPI launcher work on it together
};

}  // namespace manyfit::cli
