#include <fstream>
#include <functional>

#include <nlohmann/json.hpp>

#include "lib/io/safetensors.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

using nlohmann::json;

/// Loads a copy of a model's file that has been changed, with a checksum that fits. The change sees the metadata, and
/// the values of each tensor under "tensors".
void load_changed(const std::filesystem::path& original, const std::function<void(json&)>& change) {
  const SafetensorsReader reader(original);
  std::vector<TensorInfo> tensors = reader.tensors();
  json metadata = json::parse(reader.metadata().at("manyfit"));
  const auto with_type = [](const TensorInfo& tensor, const auto& work) {
    tensor.dtype == DType::F32 ? work(float{}) : tensor.dtype == DType::F64 ? work(double{}) : work(int64_t{});
  };
  for (const TensorInfo& tensor : tensors) {
    with_type(tensor,
              [&]<class T>(T) { metadata["tensors"][tensor.name] = reader.read<T>(tensor.name, tensor.shape); });
  }
  change(metadata);
  const json values = metadata.at("tensors");
  metadata.erase("tensors");
  for (TensorInfo& tensor : tensors) {
    if (tensor.shape.size() == 1) tensor.shape = {values.at(tensor.name).size()};
  }

  const TemporaryFile changed("changed.safetensors");
  SafetensorsWriter writer(changed.path, tensors, {{"manyfit", metadata.dump()}});
  for (const TensorInfo& tensor : tensors) {
    with_type(tensor, [&]<class T>(T) { writer.append(values.at(tensor.name).get<std::vector<T>>()); });
  }
  writer.commit();
  load(changed.path);
}

void load_changed(const std::function<void(json&)>& change) {
  const TemporaryFile original("original.safetensors");
  Model model = model_of(train(make_table(60), quick()));
  model.conformal.scores = {{1, 2, 3}};
  model.members[1].stand_ins = {1, 2};
  to_ensemble(model).save(original.path);
  load_changed(original.path, change);
}

/// Saves a model and loads it, with the length of its header.
std::pair<Model, uint64_t> through_file(const Model& model) {
  const TemporaryFile file("through.safetensors");
  to_ensemble(model).save(file.path);
  uint64_t header = 0;
  std::ifstream(file.path, std::ios::binary).read(reinterpret_cast<char*>(&header), sizeof header);
  return {model_of(load(file.path)), header};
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
                      metadata = {{"format_version", 7}, {"tensors", metadata["tensors"]}};
                    }),
                    mentions("format version 7") && mentions("Upgrade"));
}

TEST_CASE("metadata that does not fit the tensors, or itself, is refused") {
  const auto [pointer, value] =
      GENERATE(table<std::string, std::string>({{"/stacks/0/variables/1/shape/0", "13"},
                                                {"/stacks/0/variables/1/name", R"("other")"},
                                                {"/stacks/0/variables/0/type", R"("integer")"},
                                                {"/stacks/0/nodes/0/op", R"("conv")"},
                                                {"/stacks/0/nodes", "[]"},
                                                {"/stacks/0/output", "0"},
                                                {"/tensors/members.share/1", "0.5"},
                                                {"/tensors/members.stack/1", "1"},
                                                {"/tensors/members.id/1", "0"},
                                                {"/tensors/members.settings/0", "9"},
                                                {"/tensors/members.epochs", "[]"},
                                                {"/tensors/members.curve_points/0", "3"},
                                                {"/tensors/members.curve_points/0", "4000000000"},
                                                {"/tensors/members.curve_points", "[]"},
                                                {"/diagnostics/scored_on", R"("test")"},
                                                {"/diagnostics/fits/0/cells/0/1", "48"},
                                                {"/diagnostics/fits/0/high", "-1e9"},
                                                {"/diagnostics/fits", "[]"},
                                                {"/diagnostics/calibration/0/2", "-1"},
                                                {"/source", "[1]"},
                                                {"/tensors/noise", "[]"},
                                                {"/tensors/noise/0", "-1"},
                                                {"/tensors/members.id/0", "-1"},
                                                {"/tensors/members.settings/0", "4294967296"},
                                                {"/extra", std::string(100, '[') + std::string(100, ']')},
                                                {"/features/loss/name", R"("cross-entropy")"},
                                                {"/features/loss/quantiles", "[0.5]"},
                                                {"/temperature", "0"},
                                                {"/tensors/conformal.scores/0", "9"},
                                                {"/tensors/conformal.counts/0", "2"},
                                                {"/tensors/conformal.counts", "[]"},
                                                {"/tensors/members.status/0", "4"},
                                                {"/tensors/members.held_out_values/0", "1"},
                                                {"/tensors/members.held_out_values/1", "1"},
                                                {"/tensors/diagnostics.rmse", "[]"},
                                                {"/features", "null"}}));
  const json::json_pointer where(pointer);
  const json what = json::parse(value);
  INFO(where.to_string());
  CHECK_THROWS_AS(load_changed([&](json& metadata) { metadata[where] = what; }), InputError);
}

TEST_CASE("a file of version 1 is saved again whole, and is checked as closely") {
  const std::filesystem::path folder = MANYFIT_SOURCE_DIR "/tests/formats/version-1";
  for (const char* name : {"regression.safetensors", "sweep.safetensors"}) {
    const Ensemble old = load(folder / name);
    const Ensemble again = reloaded(old);
    CHECK(again.to_json() == old.to_json());
    const json stored = json::parse(SafetensorsReader(folder / name).metadata().at("manyfit"));
    CHECK(json(model_of(again).noise) == stored["noise"]);
    CHECK(json(model_of(again).conformal.scores) == stored["conformal"]["scores"]);
    const Diagnostics& diagnostics = model_of(again).diagnostics.value();
    if (old.task() == Task::regression) {
      CHECK(diagnostics.target_scores.at(1).r2 == stored["diagnostics"]["target_scores"][1][1].get<double>());
    } else {
      CHECK(diagnostics.tallies.at(1).correct == stored["diagnostics"]["tallies"][1][2].get<double>());
    }
    for (const char* pointer : {"/stacks/0/inputs", "/stacks/0/layers/0/outputs", "/stacks/0/layers/1/closes",
                                "/members/id/0", "/members/share/0", "/members/status/0", "/conformal/scores/0/1"}) {
      CHECK_THROWS_WITH(
          load_changed(folder / name, [&](json& metadata) { metadata[json::json_pointer(pointer)] = -1; }),
          mentions("damaged") && !mentions("checksum"));
    }
  }
}

TEST_CASE("a model keeps a graph of one's own, if that predicts each row by itself") {
  const Table table = make_table(60);
  Model model = model_of(train(table, quick()));
  const auto with_network = [&](const std::function<graph::Tensor(graph::Graph&, const graph::Tensor&)>& body) {
    graph::Graph graph;
    const graph::Tensor x = graph.input("x", {graph::kRows, model.networks[0].inputs()});
    graph.output(graph.dense("out", body(graph, x), 1) + graph.state("shift", {}, {.uniform = 1}));
    model.networks = {Network(graph)};
    for (MemberState& member : model.members) {
      member.weights.resize(model.networks[0].parameters());
      model.networks[0].initial_weights({0, static_cast<uint32_t>(member.id)}, member.weights);
    }
    return to_ensemble(through_file(model).first);
  };
  const Ensemble loaded = with_network([](graph::Graph& graph, const graph::Tensor& x) {
    return maximum(slice(x, 1, 0, 2) * graph.constant({0.1F, -3}, {2}), -INFINITY);
  });
  CHECK(loaded.predict(table).mean == to_ensemble(model).predict(table).mean);

  CHECK_THROWS_WITH(with_network([](graph::Graph&, const graph::Tensor& x) { return x - mean(x, 0); }),
                    mentions("more than that row"));
  CHECK_THROWS_WITH(with_network([](graph::Graph& graph, const graph::Tensor& x) { return x / graph.rows(); }),
                    mentions("more than that row"));
  CHECK_THROWS_WITH(
      with_network([](graph::Graph& graph, const graph::Tensor& x) { return x * graph.parameter("share", {}); }),
      mentions("has a name"));
}

TEST_CASE("shifts of the logits, held-out values and the mark of a refit are kept") {
  Model model = model_of(train(make_table(60), classifying(quick())));
  model.logit_shifts = {0.25, -1e-9, 3};
  model.members[0].stand_ins = {1, 2, 3};
  model.members[2].stand_ins = {4};
  model.members[2].refitted = true;
  const Model loaded = through_file(model).first;
  CHECK(loaded.logit_shifts == model.logit_shifts);
  for (size_t i = 0; i < model.members.size(); ++i) {
    CHECK(loaded.members[i].stand_ins == model.members[i].stand_ins);
    CHECK(loaded.members[i].refitted == model.members[i].refitted);
  }

  model.logit_shifts = GENERATE(std::vector<double>{1, 2}, std::vector<double>{1, 2, INFINITY});
  CHECK_THROWS_WITH(through_file(model), mentions("damaged") && mentions("shift"));
}

TEST_CASE("the header does not grow with a model") {
  Model model = model_of(train(make_table(60), quick()));
  const uint64_t usual = through_file(model).second;

  SECTION("with members and conformal scores") {
    model.members.resize(3000, model.members.back());
    for (int id = 0; MemberState & member : model.members) {
      member.id = id++;
      member.share = 1.0 / 3000;
    }
    model.conformal.scores = {column_of(999, [](size_t row) { return std::sqrt(row); })};
    const auto [loaded, header] = through_file(model);
    CHECK(header < usual + 500);
    CHECK(loaded.conformal.scores == model.conformal.scores);
    CHECK(to_ensemble(loaded).to_json() == to_ensemble(model).to_json());
  }
  SECTION("with names and categories") {
    model.features.columns[2].categories.back() += std::string(4'000'000, '"');
    const auto [loaded, header] = through_file(model);
    CHECK(header < usual);
    CHECK(loaded.features == model.features);
  }
  SECTION("with the layers of its stacks") {
    const Network deep = Network::perceptron(model.networks[0].inputs(), std::vector(999, 1), 1, Activation::identity);
    model.networks.assign(16, deep);
    model.members.resize(16, model.members.back());
    for (int id = 0; MemberState & member : model.members) {
      member.weights.assign(deep.parameters(), static_cast<float>(id));
      member.network = member.id = id++;
      member.share = 1.0 / 16;
    }
    const auto [loaded, header] = through_file(model);
    CHECK(header < 3'000'000);
    for (const size_t i : {0, 15}) CHECK(loaded.members[i].weights == model.members[i].weights);
  }
}

}  // namespace manyfit::test
