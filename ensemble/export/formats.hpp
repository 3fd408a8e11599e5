#pragma once

#include <filesystem>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/export.hpp>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// What a format is written from.
struct Export {
  const Model& model;
  const std::filesystem::path& path;
  const ExportOptions& options;
};

void write_onnx(const Export& what, detail::AtomicFile& file);
void write_c_header(const Export& what, detail::AtomicFile& file);
void write_npz(const Export& what, detail::AtomicFile& file);
void write_notebook(const Export& what, detail::AtomicFile& file);
void write_report(const Export& what, detail::AtomicFile& file);

}  // namespace manyfit
