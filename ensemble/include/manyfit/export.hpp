// A model for other programs, and for people.
//
//     manyfit::export_model(model, "houses.onnx");
#pragma once

#include <filesystem>
#include <optional>

#include <manyfit/ensemble.hpp>
#include <manyfit/explain.hpp>

namespace manyfit {

struct ExportOptions {
  /// Where the model is saved, for a notebook to load it from.
  std::filesystem::path model_file{};
  /// For .onnx and .h: add the outputs that these add to `predict_csv`.
  std::optional<double> interval{};
  bool uncertainty = false;
  /// For .html: add its plots. It must be one of this model.
  std::optional<Explanation> explanation{};
};

/// Writes the format that the extension names. If that fails, a file already there stays whole.
///
///     .onnx    preprocessing, members and their combination, for ONNX Runtime
///     .h       the same as one C header with no dependencies
///     .npz     the weights and scaling, for NumPy
///     .ipynb   a notebook that loads the model and plots it
///     .html    a report that works offline
void export_model(const Ensemble& model, const std::filesystem::path& path, const ExportOptions& options = {});

}  // namespace manyfit
