#include <fstream>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Array random_array(std::vector<size_t> shape, uint64_t seed) {
  size_t count = 1;
  for (const size_t extent : shape) count *= extent;
  const std::vector<double> values = random_column(count, seed, 0);
  return {{values.begin(), values.end()}, std::move(shape)};
}

}  // namespace

TEST_CASE("a stack's outputs and input gradients equal the loop over its members") {
  const bool shared = GENERATE(true, false);
  Stack stack({.members = 3, .inputs = 5, .outputs = 2, .output_activation = "relu", .devices = "cpu"});
  stack.set_weight(0, random_array({3, 2, 5}, 1));
  const Array weight = stack.weight(0);
  const Array bias = stack.bias(0);
  REQUIRE(weight.values == random_array({3, 2, 5}, 1).values);
  const Array x = shared ? random_array({7, 5}, 2) : random_array({3, 7, 5}, 2);
  const Array direction = random_array({3, 7, 2}, 3);

  const Array out = stack.forward(x);
  const Array gradient = stack.backward(direction);
  REQUIRE(out.shape == direction.shape);
  REQUIRE(gradient.shape == x.shape);

  std::vector<double> expected_gradient(x.values.size());
  for (size_t i = 0; i < out.values.size(); ++i) {
    const size_t unit = i / 14 * 2 + i % 2;
    const size_t row = (shared ? i / 2 % 7 : i / 2) * 5;
    double sum = bias.values[unit];
    for (size_t k = 0; k < 5; ++k) sum += weight.values[unit * 5 + k] * x.values[row + k];
    CHECK(out.values[i] == Approx(std::max(sum, 0.0)).margin(1e-6));
    for (size_t k = 0; k < 5 && sum > 0; ++k)
      expected_gradient[row + k] += direction.values[i] * weight.values[unit * 5 + k];
  }
  for (size_t i = 0; i < x.values.size(); ++i) CHECK(gradient.values[i] == Approx(expected_gradient[i]).margin(1e-6));
}

TEST_CASE("each member of a stack steps at its own rate") {
  Stack stack({.members = 2, .inputs = 1, .optimizer = "sgd", .lr = {0, 0.5}, .momentum = 0, .devices = "cpu"});
  stack.set_bias(0, Array{{1, 1}, {2, 1}});
  const auto step = [&] {
    stack.forward(Array{{3}, {1, 1}});
    stack.backward(Array{{1, 1}, {2, 1, 1}});
    stack.step();
    return stack.bias(0).values;
  };
  CHECK(step() == std::vector<float>{1, 0.5});
  stack.set_lr(0.25);
  CHECK(step() == std::vector<float>{0.75, 0.25});
}

TEST_CASE("a stack drops units in forward, and not in predict") {
  Stack stack({.members = 2, .inputs = 3, .hidden = {20}, .dropout = 0.5, .devices = "cpu"});
  const Array x = random_array({4, 3}, 1);
  CHECK(stack.predict(x).values ==
        Stack({.members = 2, .inputs = 3, .hidden = {20}, .devices = "cpu"}).forward(x).values);
  CHECK(stack.forward(x).values != stack.predict(x).values);
}

TEST_CASE("a stack explains a wrong call") {
  CHECK_THROWS_WITH(Stack({.members = 3, .inputs = 2, .lr = {0.1, 0.2}}), mentions("`.lr` has 2 values for 3 members"));
  CHECK_THROWS_WITH(Stack({.members = 3}), mentions("inputs"));
  Stack stack({.members = 3, .inputs = 2});
  CHECK_THROWS_WITH(stack.step(), mentions("backward()"));
  CHECK_THROWS_WITH(stack.backward(random_array({3, 4, 1}, 1)), mentions("forward()"));
  CHECK_THROWS_WITH(stack.forward(random_array({4, 3}, 1)), mentions("[4, 2], not [4, 3]"));
  CHECK_THROWS_WITH(stack.forward(Array{{1, 2}, {4, 2}}), mentions("8 values"));
  CHECK_THROWS_WITH(stack.weight(1), mentions("no layer 1"));
  stack.forward(random_array({4, 2}, 1));
  CHECK_THROWS_WITH(stack.backward(random_array({3, 5, 1}, 1)), mentions("[3, 4, 1]"));
}

TEST_CASE("gradients add up until a step or zero_grad, and input_gradient adds nothing") {
  Stack stack({.inputs = 1, .optimizer = "sgd", .lr = 1, .momentum = 0, .devices = "cpu"});
  stack.set_weight(0, Array{{2}, {1, 1, 1}});
  const Array first{{3}, {1, 1}};
  const Array direction{{10}, {1, 1, 1}};
  const auto gradient = [&] { return stack.gradient("layers.0.weight").values.at(0); };
  stack.forward(first);
  stack.forward(Array{{5}, {1, 1}});
  CHECK(stack.input_gradient(direction).values == std::vector<float>{20});
  CHECK(gradient() == 0);
  CHECK_THROWS_WITH(stack.step(), mentions("backward()"));

  stack.backward(direction, first);
  CHECK(gradient() == 30);
  stack.input_gradient(direction);
  stack.backward(direction);
  CHECK(gradient() == 80);
  stack.zero_grad();
  CHECK(gradient() == 0);
  stack.backward(direction);
  stack.step();
  CHECK(stack.weight(0).values == std::vector<float>{-48});
  CHECK(gradient() == 0);
}

TEST_CASE("a stack is exported with the weights that it predicts with, unless its rows mix") {
  const TemporaryFile file("stack.onnx");
  Stack stack({.members = 2, .inputs = 1, .devices = "cpu", .average = 0.5});
  for (int step = 0; step < 2; ++step) {
    stack.backward(stack.forward(Array{{3}, {1, 1}}));
    stack.step();
  }
  stack.export_onnx(file.path);
  std::ifstream stream(file.path, std::ios::binary);
  const std::string bytes{std::istreambuf_iterator<char>(stream), {}};
  for (const float weight : stack.weight(0).values)
    CHECK(bytes.find(std::string_view(reinterpret_cast<const char*>(&weight), sizeof weight)) != std::string::npos);

  graph::Graph centred;
  const graph::Tensor y = centred.dense("layer", centred.input("x", {graph::kRows, 1}), 1);
  centred.output(y - mean(y, 0));
  CHECK_THROWS_WITH(Stack(centred, {.devices = "cpu"}).export_onnx(file.path), mentions("other rows"));
}

}  // namespace manyfit::test
