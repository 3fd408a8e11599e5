#pragma once

#include <filesystem>

#include <manyfit/atomic_file.hpp>
#include <manyfit/export.hpp>

namespace manyfit {

/// What a format is written from.
struct Export {
  const Ensemble& ensemble;
  const std::filesystem::path& path;
  const ExportOptions& options;
};

void write_onnx(const Export& what, AtomicFile& file);
void write_c_header(const Export& what, AtomicFile& file);
void write_npz(const Export& what, AtomicFile& file);
void write_notebook(const Export& what, AtomicFile& file);
void write_report(const Export& what, AtomicFile& file);

}  // namespace manyfit
