// What `manyfit inspect` needs.
#pragma once

#include <filesystem>

namespace manyfit::detail {

/// Tells a model file from a table, by its first bytes.
bool is_model_file(const std::filesystem::path& path);

}  // namespace manyfit::detail
