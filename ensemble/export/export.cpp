#include <algorithm>
#include <cctype>
#include <string>

#include <manyfit/detail/file_names.hpp>

#include "ensemble/export/formats.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

struct Format {
  std::string_view extension;
  void (*write)(const Export&, detail::AtomicFile&);
  bool predicts = false;  ///< whether the file is a program, with outputs to choose
};

constexpr Format kFormats[]{{".onnx", write_onnx, true},
                            {".h", write_c_header, true},
                            {".npz", write_npz},
                            {".ipynb", write_notebook},
                            {".html", write_report}};

const Format& format_of(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  std::string known;
  for (const Format& format : kFormats) {
    if (format.extension == extension) return format;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", format.extension);
  }
  refuse("The name {} does not say what to export. End it with one of {}.", path.string(), known);
}

}  // namespace

void export_model(const Ensemble& model, const std::filesystem::path& path, const ExportOptions& options) {
  const Format& format = format_of(path);
  if (!format.predicts && (options.interval || options.uncertainty)) {
    refuse("{} adds outputs to .onnx and .h. Leave it out for {}.", options.interval ? "⟦interval⟧" : "⟦uncertainty⟧",
           format.extension);
  }
  if (options.explanation) detail::check_report_name(path);
  detail::AtomicFile file(path);
  format.write({model_of(model), path, options}, file);
  file.commit();
}

}  // namespace manyfit
