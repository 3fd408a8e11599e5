#pragma once

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>

namespace manyfit::test {

/// A file or folder among the public tables, which are no part of the project. If it is absent, the test is skipped.
inline std::optional<std::filesystem::path> real_data(const std::filesystem::path& name) {
  const char* folder = std::getenv("MANYFIT_DATA");
  std::filesystem::path path = (folder != nullptr && *folder != '\0' ? folder : MANYFIT_DEFAULT_DATA) / name;
  if (exists(path)) return path;
  std::cout << "SKIPPED: " << path.lexically_normal().string() << " is absent; MANYFIT_DATA names its folder\n";
  return std::nullopt;
}

}  // namespace manyfit::test
