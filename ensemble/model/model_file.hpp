// The model file; docs/model-file.md describes the format.
#pragma once

#include <filesystem>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// In the metadata, it tells a checkpoint from a model.
constexpr const char* kCheckpointKey = "manyfit_checkpoint";
constexpr const char* kStackKey = "manyfit_stack";

void save_model(const Model& model, const std::filesystem::path& path);
/// Refuses a file that is damaged, is not manyfit's, or comes from a newer version.
Model load_model(const std::filesystem::path& path);

}  // namespace manyfit
