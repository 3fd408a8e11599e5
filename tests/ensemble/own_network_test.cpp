// The network of a Stack that was written in C++, given to `train` by its file. tests/python has the traced ones.
#include <manyfit/stack.hpp>

#include "lib/nn/text/network_text.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

/// Six columns, and a target y that is the sum of the first two.
Table make_sums() {
  Table table;
  std::vector<double> y(200);
  for (uint32_t column = 0; column < 6; ++column) {
    const std::vector<double> values = random_column(y.size(), 1, column);
    if (column < 2) std::ranges::transform(values, y, y.begin(), std::plus());
    table.add_column("x" + std::to_string(column), values);
  }
  return table.add_column("y", y);
}

}  // namespace

TEST_CASE("A saved stack's network trains in both of its modes, from weights of each member's own") {
  const TemporaryFile saved("net.safetensors");
  const std::string file = saved.path.string();
  Stack(NetworkText("conv(4,3) batchnorm relu dropout(0.1)").build({2, 3}, 1).graph, {}).save(file);
  Options options{.target = {"y"}, .members = 2, .network = file, .epochs = 30, .folds = 2, .devices = "cpu"};
  const Ensemble both = train(make_sums(), options);
  CHECK(both.evaluations().at("valid").metrics.r2 > 0.8);
  CHECK(model_of(both).features.arrangement->shape == graph::Shape{2, 3});

  options.members = options.first_id = 1;
  CHECK(model_of(train(make_sums(), options)).members[0].weights == model_of(both).members[1].weights);

  both.save(file);
  CHECK_THROWS_WITH(train(make_sums(), options), mentions("takes the file of a Stack"));
}

TEST_CASE("Slashes part the networks of members, and not the folders of a stack's file") {
  Options options;
  options.set("network", "dense(4)/runs (old)/a.safetensors//b/c.safetensors/flatten");
  CHECK(options.network.values() ==
        std::vector<std::string>{"dense(4)", "runs (old)/a.safetensors", "/b/c.safetensors", "flatten"});
}

}  // namespace manyfit::test
