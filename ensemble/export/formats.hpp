#pragma once

#include <filesystem>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/stack.hpp>
#include <manyfit/export.hpp>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// What a format is written from.
struct Export {
  const Model& model;
  const std::filesystem::path& path;
  const ExportOptions& options;
};

/// The same for a Stack, whose rows do not affect each other.
struct StackExport {
  const Network& network;
  size_t members;
  std::function<const float*(size_t member)> weights_of;
  std::span<const detail::OutputPart> outputs;  ///< without any, the output stays whole
};

void write_onnx(const Export& what, detail::AtomicFile& file);
void write_stack_as_onnx(const StackExport& what, detail::AtomicFile& file);
void write_c_header(const Export& what, detail::AtomicFile& file);
void write_npz(const Export& what, detail::AtomicFile& file);
void write_notebook(const Export& what, detail::AtomicFile& file);
void write_report(const Export& what, detail::AtomicFile& file);

}  // namespace manyfit
