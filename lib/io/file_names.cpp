#include <algorithm>
#include <span>

#include <manyfit/detail/file_names.hpp>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit::detail {
namespace {

constexpr std::string_view kExports[]{".onnx", ".h", ".npz", ".html", ".ipynb"};
constexpr std::string_view kOtherFormats[]{".npy", ".json", ".parquet", ".xlsx", ".xls", ".tsv", ".gz", ".zip"};

bool ends_in(const std::filesystem::path& path, std::span<const std::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](auto own) { return equal_ignoring_case(path.extension().native(), own); });
}

}  // namespace

void check_model_name(const std::filesystem::path& path) {
  constexpr std::string_view kCsv[]{".csv"};
  const bool exported = ends_in(path, kExports);
  if (!exported && !ends_in(path, kOtherFormats) && !ends_in(path, kCsv)) return;
  refuse("A model is a safetensors file, and the name {} says otherwise. End it with .safetensors{}.", path.string(),
         exported ? ", and export that model to this format" : "");
}

void check_csv_name(const std::filesystem::path& path) {
  constexpr std::string_view kModel[]{".safetensors"};
  if (ends_in(path, kExports) || ends_in(path, kOtherFormats) || ends_in(path, kModel))
    refuse("Predictions are written as CSV, and the name {} says otherwise. End it with .csv.", path.string());
}

void check_report_name(const std::filesystem::path& path) {
  constexpr std::string_view kReport[]{".html"};
  if (!ends_in(path, kReport))
    refuse("An explanation is plotted in the report, and the name {} says otherwise. End it with .html.",
           path.string());
}

}  // namespace manyfit::detail
