#include <cstdlib>

#include "ensemble/model/stored_layers.hpp"
#include "tests/graph/stored_graphs.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {

TEST_CASE("a graph is the same after it was stored") {
  for (const Network& network : sample_networks()) {
    const StoredGraph stored = stored_graph(network);
    CHECK(network_from_graph(Json::parse(stored.json.dump()), stored.constants) == network);
    CHECK(read_and_run(with_constants(network)));
  }
}

TEST_CASE("only what a list of layers can say is written as one") {
  const std::vector<Network> all = sample_networks();
  CHECK(layers_of(all.back()));
  CHECK(layers_of(all[all.size() - 2]).value().at("layers").at(8).at("closes") == 4);
  CHECK_FALSE(layers_of(all.front()));

  graph::Graph renamed;
  renamed.output(renamed.dense("mine", renamed.input("x", {graph::kRows, 2}), 1));
  CHECK_FALSE(layers_of(Network(renamed)));
}

TEST_CASE("a wrong shape, index, cycle or size is refused with its cause") {
  // Its nodes, after four variables: transpose, matmul, add, mse.
  Json json = with_constants(Network::perceptron(2, {}, 3, Activation::relu).with_loss({}));
  const auto [pointer, value, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"/variables/1/shape/1", "5", "matmul cannot take [rows, 2] and [5, 3]"},
      {"/variables/1/shape/0", "-1", "only an input can have rows"},
      {"/variables/1/shape", "[1073741824, 1073741824]", "2^40"},
      {"/variables/1/shape", "[1, 1, 1, 1, 1, 1, 1, 1, 1]", "8 axes"},
      {"/variables/1/name", R"("../up")", "letters"},
      {"/variables/2/name", R"("x")", "taken"},
      {"/variables/0/type", R"("text")", "type"},
      {"/nodes/0/operands/0", "4", "before it is made"},
      {"/nodes/1/operands/0", "6", "before it is made"},
      {"/nodes/1/operands/0", "-1", "whole number"},
      {"/nodes/1/operands", "[0]", "takes 2 operands"},
      {"/nodes/0/integers", "[1, 1]", "each axis once"},
      {"/nodes/0/op", R"("system")", "does not know"},
      {"/nodes/0/op", R"("variable")", "does not know"},
      {"/nodes/0", R"({"op": "constant", "shape": [2, 3]})", "lacks its values"},
      {"/nodes/0", R"({"op": "slice", "operands": [1], "integers": [0, 2, 9]})", "not a part of an axis"},
      {"/nodes/3/numbers", "[]", "constants are wrong"},
      {"/output", "99", "before it is made"},
      {"/updates", "[[1, 1]]", "must be a state"},
  }));
  json[Json::json_pointer(pointer)] = Json::parse(value);
  CHECK_THROWS_WITH(network_from_graph(json, {}), mentions(cause));
}

TEST_CASE("a graph that was changed at random is refused, or runs within its memory") {
  const char* asked = std::getenv("MANYFIT_RANDOM_GRAPHS");
  const std::vector<Json> odd{0,         1,   2,         3,        -1, -2, 7, 65'537, 1 << 24, int64_t{1} << 32,
                              INT64_MAX, 0.5, "integer", "boolean"};
  uint64_t draws = 0;
  const auto below = [&](size_t count) { return Random{}.draw(Purpose::self_check, draws++).word[0] % count; };
  int ran = 0;
  int tried = 0;
  for (const Network& network : sample_networks()) {
    const Json sound = with_constants(network);
    const Json flat = sound.flatten();
    for (int round = 0; round < (asked != nullptr ? std::stoi(asked) : 12); ++round, ++tried) {
      Json json = sound;
      for (size_t changes = 1 + below(2); changes > 0; --changes) {
        Json& value =
            json[Json::json_pointer(std::next(flat.begin(), static_cast<ptrdiff_t>(below(flat.size()))).key())];
        const Json& like = json["nodes"][below(json["nodes"].size())]["op"];
        value = value.is_string()                            ? like
                : value.is_number_integer() && below(2) == 0 ? Json(value.get<int64_t>() / 2)
                                                             : odd[below(odd.size())];
      }
      INFO(json.dump());
      ran += read_and_run(Json::parse(json.dump())) ? 1 : 0;
    }
  }
  CHECK(ran > tried / 20);
  CHECK(ran < tried);
}

}  // namespace manyfit::test
