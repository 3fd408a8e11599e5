// For the tests in Python: writes each exhibit as NAME.json and in one format.
//
//     write_gallery FOLDER EXTENSION
#include <cmath>
#include <fstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ensemble/model/model.hpp"
#include "tests/export/portable/gallery.hpp"

namespace {

std::string json_text(const std::string& text) {
  std::string quoted = "\"";
  for (const unsigned char c : text)
    quoted += c < ' ' || c == '"' || c == '\\' ? fmt::format("\\u{:04x}", c) : std::string(1, static_cast<char>(c));
  return quoted + '"';
}

/// As Python's json module reads it.
std::string json_number(double number) {
  if (std::isfinite(number)) return fmt::format("{}", number);
  return std::isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
}

std::string json_of(const std::vector<manyfit::test::Cells>& all) {
  std::vector<std::string> objects;
  objects.reserve(all.size());
  for (const manyfit::test::Cells& cells : all) {
    std::vector<std::string> values;
    values.reserve(cells.numbers.size() + cells.texts.size());
    for (const double number : cells.numbers) values.push_back(json_number(number));
    for (const std::string& text : cells.texts) values.push_back(json_text(text));
    objects.push_back(fmt::format(R"({}: {{"width": {}, "tolerance": {}, "values": [{}]}})", json_text(cells.name),
                                  cells.width, cells.tolerance, fmt::join(values, ", ")));
  }
  return fmt::format("{{{}}}", fmt::join(objects, ", "));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::filesystem::path folder = argv[1];
  const std::string extension = argv[2];
  for (const manyfit::test::Exhibit& exhibit : manyfit::test::gallery()) {
    export_model(exhibit.model, folder / (exhibit.name + extension),
                 extension == ".npz" ? manyfit::ExportOptions{} : exhibit.options);
    const manyfit::Model& model = model_of(exhibit.model);
    const auto& arrangement = model.features.arrangement;
    const auto row_shape =
        arrangement ? arrangement->shape : std::vector{static_cast<int64_t>(exhibit.inputs[0].width)};
    std::ofstream(folder / (exhibit.name + ".json"))
        << fmt::format(R"({{"is_array": {}, "row_shape": {}, "has_own_network": {}, )"
                       R"("relative_tolerance": {}, "inputs": {}, "outputs": {}}})",
                       exhibit.is_array, row_shape, model.networks[0].chain() == nullptr,
                       manyfit::test::Exhibit::kRelativeTolerance, json_of(exhibit.inputs), json_of(exhibit.outputs));
  }
}
