// What the command needs to know beyond the public headers.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include <manyfit/ensemble.hpp>
#include <manyfit/table.hpp>

namespace manyfit::detail {

/// Tells a model file from a table, by its first bytes.
bool is_model_file(const std::filesystem::path& path);

/// How a table was read: its rows, columns and guesses.
std::string inspect_json(const Table& table);

/// As `read_table`, in the model's encoding where a file does not show its own.
Table read_table_for(const Ensemble& model, std::span<const std::filesystem::path> paths, const ReadOptions& options);

/// As `Ensemble::read_labelled`, but the files need not have the targets.
Table read_with_any_targets(const Ensemble& model, const std::vector<std::filesystem::path>& paths,
                            const ReadOptions& options);

/// What failed after the members were trained, as a warning has told; empty if nothing did.
std::string failure_after_training(const Ensemble& model);

/// The id column of training, as its table spelled the name; or empty.
std::string id_of(const Ensemble& model);

}  // namespace manyfit::detail
