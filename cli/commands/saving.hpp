// What the commands that make a model do so that it is never lost.
#pragma once

#include <filesystem>
#include <functional>

#include <manyfit/ensemble.hpp>

namespace manyfit::cli {

/// Refuses a name or a kind of file that no model can have.
void check_model_path(const std::filesystem::path& path);

/// If `path` fails, the model goes elsewhere, and the error says where.
void save_somewhere(const Ensemble& model, const std::filesystem::path& path);

/// Runs what is left to do. If that fails, the error says that the model is at `path`.
void after_saving(const std::filesystem::path& path, const std::function<void()>& work);

/// The library only warns of what fails after training, so as to return the model. For the command it is an error.
void raise_late_failure(const Ensemble& model);

}  // namespace manyfit::cli
