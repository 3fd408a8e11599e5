#include <functional>

#include <nlohmann/json.hpp>

#include "lib/io/safetensors.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

using nlohmann::json;

/// Saves a model whose metadata has been changed, with a checksum that fits, and loads it.
void load_changed(const std::function<void(json&)>& change) {
  const TemporaryFile original("original.safetensors");
  const TemporaryFile changed("changed.safetensors");
  train(make_table(30), quick()).save(original.path);
  const SafetensorsReader reader(original.path);
  json metadata = json::parse(reader.metadata().at("manyfit"));
  change(metadata);

  std::vector<TensorInfo> tensors;
  for (const char* name : {"0.weight", "0.bias", "1.weight", "1.bias"}) {
    tensors.push_back(*reader.find(std::string("stack0.layers.") + name));
  }
  tensors.push_back(*reader.find("curves"));
  SafetensorsWriter writer(changed.path, tensors, {{"manyfit", metadata.dump()}});
  for (const TensorInfo& tensor : tensors) writer.append(reader.read<float>(tensor.name, tensor.shape));
  writer.commit();
  load(changed.path);
}

}  // namespace

TEST_CASE("a model is whole after saving and loading") {
  const Table table = make_table(120);
  Options options = GENERATE(quick(), classifying(quick()));
  options.recipe = "tuned";
  options.dropout = 0.5;
  options.test = 0.1;
  const Ensemble model = train(table, options);
  const Ensemble loaded = reloaded(model);
  CHECK(loaded.to_json() == model.to_json());
  CHECK(loaded.predict(table).mean == model.predict(table).mean);
  CHECK(loaded.predict(table).std == model.predict(table).std);
}

TEST_CASE("a file from a newer version is refused by its number") {
  CHECK_NOTHROW(load_changed([](json& /*metadata*/) {}));
  CHECK_THROWS_WITH(load_changed([](json& metadata) {
                      metadata = {{"format_version", 7}};
                    }),
                    mentions("format version 7") && mentions("Upgrade"));
}

TEST_CASE("metadata that does not fit the tensors, or itself, is refused") {
  const auto [pointer, value] =
      GENERATE(table<std::string, std::string>({{"/stacks/0/layers/0/outputs", "13"},
                                                {"/stacks/0/layers/0/kind", R"("conv")"},
                                                {"/stacks/0/layers", "[]"},
                                                {"/stacks/0/inputs", "-1"},
                                                {"/members/share/1", "0.5"},
                                                {"/members/stack/1", "1"},
                                                {"/members/id/1", "0"},
                                                {"/members/settings/0", "9"},
                                                {"/members/epochs", "[]"},
                                                {"/members/curve_points/0", "3"},
                                                {"/members/curve_points/0", "4000000000"},
                                                {"/members/curve_points", "[]"},
                                                {"/diagnostics/scored_on", R"("test")"},
                                                {"/diagnostics/fits/0/cells/0/1", "48"},
                                                {"/diagnostics/fits/0/high", "-1e9"},
                                                {"/diagnostics/fits", "[]"},
                                                {"/diagnostics/calibration/0/2", "-1"},
                                                {"/source", "[1]"},
                                                {"/noise", "[]"},
                                                {"/noise/0", "-1"},
                                                {"/members/id/0", "-1"},
                                                {"/members/settings/0", "4294967296"},
                                                {"/extra", std::string(100, '[') + std::string(100, ']')},
                                                {"/features/loss/name", R"("cross-entropy")"},
                                                {"/features/loss/quantiles", "[0.5]"},
                                                {"/temperature", "0"},
                                                {"/conformal/scores", "[[2, 1]]"},
                                                {"/stacks/0/layers/1/closes", "2"},
                                                {"/features", "null"}}));
  const json::json_pointer where(pointer);
  const json what = json::parse(value);
  INFO(where.to_string());
  CHECK_THROWS_AS(load_changed([&](json& metadata) { metadata[where] = what; }), InputError);
}

}  // namespace manyfit::test
