// What `manyfit inspect` needs.
#pragma once

#include <filesystem>
#include <string>

#include <manyfit/table.hpp>

namespace manyfit::detail {

/// Tells a model file from a table, by its first bytes.
bool is_model_file(const std::filesystem::path& path);

/// How a table was read: its rows, columns and guesses.
std::string inspect_json(const Table& table);

}  // namespace manyfit::detail
