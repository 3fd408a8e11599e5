#pragma once

#include <filesystem>
#include <span>
#include <string>

#include <manyfit/table.hpp>

namespace manyfit {

/// For a table that a model is to meet again: its `trained_encoding` holds for a file that does not show its own.
Table read_table(std::span<const std::filesystem::path> paths, const ReadOptions& options,
                 const std::string& trained_encoding);

}  // namespace manyfit
