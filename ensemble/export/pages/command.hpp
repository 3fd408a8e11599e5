#pragma once

#include <string>
#include <vector>

#include "ensemble/model/model.hpp"

namespace manyfit::pages {

/// Stands for a table that the model does not name.
inline constexpr const char* kUnsavedTable = "table.csv";

/// How to make a model again.
struct Reproduction {
  /// Printable lines for a shell, which write reproduced.safetensors. A backslash at the end continues a command.
  std::vector<std::string> lines;
  /// Sentences on what they need, and where their result can differ. They hold none of the user's text.
  std::string remarks;
};

Reproduction reproduction_of(const Model& model);

/// The start of the model's source: the files, without the flags.
std::vector<std::string> data_files_of(const Model& model);

}  // namespace manyfit::pages
