// An input is a whole model file or, if it starts with a brace, the metadata for a small model's tensors. The second
// kind gets past the lengths and the checksum, to the code that has to distrust a well-formed file.
#include <cstdint>

#include <manyfit/export.hpp>

#include "lib/io/safetensors.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/fuzz/small_model.hpp"

namespace manyfit::test {
namespace {

/// The header and the tensors' bytes.
std::pair<nlohmann::json, std::string> dissect(const Ensemble& model) {
  const Folder folder;
  model.save(folder.path() / "model");
  const std::string file = content_of(folder.path() / "model");
  uint64_t length = 0;
  file.copy(reinterpret_cast<char*>(&length), sizeof length);
  return {nlohmann::json::parse(file.substr(sizeof length, length)), file.substr(sizeof length + length)};
}

std::string file_around(std::string_view metadata) {
  static const auto regression = dissect(small_model("y"));
  static const auto classification = dissect(small_model("side"));
  auto [header, tensors] = metadata.find("classification") == std::string_view::npos ? regression : classification;
  header["__metadata__"] = {{"manyfit", std::string(metadata)}};
  const std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return bytes_of<uint64_t>({text.size()}) + text + tensors;
}

void exercise_model(std::string_view bytes) {
  static const Table table = small_table();
  static const Folder pages;
  try {
    const Ensemble model = load(as_file(bytes.starts_with('{') ? file_around(bytes) : std::string(bytes)));
    insist(nlohmann::json::accept(model.to_json()), "the description is JSON");
    for (const char* page : {"page.html", "page.ipynb"}) export_model(model, pages.path() / page, {.model_file = "m"});
    insist(model.predict(table, {.devices = "cpu"}).rows == table.rows(), "each row has a prediction");
    model.evaluate(table, {.devices = "cpu"});
  } catch (const InputError& error) {
    insist(*error.what() != '\0', "a refusal has a message");
  }
}

}  // namespace
}  // namespace manyfit::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  manyfit::test::exercise_model({reinterpret_cast<const char*>(data), size});
  return 0;
}
