// What lowering makes of a graph. That the result computes the same is the conformance suite's to show.
#include <algorithm>

#include "lib/program/lowering/lower.hpp"
#include "lib/program/recognise.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::graph {
namespace {

using program::Kernel;

Program lowered(const Graph& graph, Goal goal = Goal::train) {
  return lower(Network(graph), goal, {.in_lanes = true, .rows = 1000});
}

auto count(const Program& program, Kernel kernel) {
  return std::ranges::count(program.instructions, kernel, &program::Instruction::kernel);
}

}  // namespace

TEST_CASE("a perceptron written by hand lowers to the built-in one's program") {
  const bool as_in_jax = GENERATE(false, true);
  Graph graph;
  const auto layer = [&](const std::string& name, const Tensor& x, int64_t outputs) {
    const int64_t inputs = x.shape()[1];
    const Tensor bias = graph.parameter(name + "b", {outputs});
    const Tensor weight = graph.parameter(name + "w", as_in_jax ? Shape{inputs, outputs} : Shape{outputs, inputs});
    return matmul(x, as_in_jax ? weight : transpose(weight)) + bias;
  };
  const Tensor output =
      layer("third", tanh(layer("second", maximum(layer("first", graph.input("x", {kRows, 8}), 50), 0), 50)), 1);
  graph.output(output);
  graph.loss(mean(pow(graph.input("y", {kRows}) - reshape(output, {kRows}), 2)));
  REQUIRE(Network(graph).chain() != nullptr);
  CHECK(lowered(graph).to_text() ==
        "workspace of 264 kB for 256 rows\n"
        "for each chunk of up to 256 rows:\n"
        "  [rows, 8]: B0 = load x()\n"
        "  [rows]: B1 = load y()\n"
        "  [rows, 50]: B2 = layer 0 dense+relu(B0)\n"
        "  [rows, 50]: B4, B3 = layer 1 dense+tanh(B2)\n"
        "  [rows]: B5 = layer 2 dense(B4)\n"
        "  [rows]: B6 = loss(B5, B1)\n"
        "  [rows, 50]: B7 = layer_back 2 dense(B4, B6, B3)\n"
        "  [rows, 50]: B8 = layer_back 1 dense+tanh(B2, B7)\n"
        "  [rows, 8]: B9 = layer_back 0 dense+relu(B0, B8)\n");
}

TEST_CASE("a parameter that is read twice keeps its layer out of the kernels that update at once") {
  Graph graph;
  const Tensor w = graph.parameter("w", {3, 3});
  const Tensor y = graph.dense("free", matmul(graph.input("x", {kRows, 3}), w) + graph.parameter("b", {3}), 2);
  graph.loss(mean(relu(y)) + sum(square(w)));
  const Program program = lowered(graph);
  CHECK(program.layers.size() == 1);
  CHECK(program.gradients == 12);
}

TEST_CASE("outside a chain, small dense layers have their kernels only for what those do in passing") {
  const auto kernels = [](const char* activation, int64_t units) {
    Graph graph;
    graph.loss(mean(
        sin(graph.dense("out", activate(graph.dense("in", graph.input("x", {kRows, 70}), units), activation), 1))));
    return lowered(graph).layers.size();
  };
  CHECK(kernels("tanh", 20) == 0);
  CHECK(kernels("relu", 20) == 2);
  CHECK(kernels("tanh", 70) == 2);
}

TEST_CASE("constants fold, dead nodes go, and an element-wise chain is one instruction") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 4});
  const Tensor weights = exp(graph.arange(4) / sum(graph.constant({1, 3}, {2})));
  matmul(x, transpose(x));
  graph.output(where(graph.training(), 0, sqrt(abs(sin(x * 1 + 0) * weights) + x)));
  const Program program = lowered(graph, Goal::predict);
  CHECK(program.instructions.size() == 3);
  CHECK(count(program, Kernel::map) == 1);
}

TEST_CASE("rearranging a tensor takes no instruction") {
  Graph graph;
  const Tensor x = reshape(graph.input("x", {kRows, 12}), {kRows, 3, 4});
  graph.output(sum(slice(transpose(x), 1, 1, 3), 2));
  CHECK(lowered(graph, Goal::predict).instructions.size() == 3);
}

TEST_CASE("a batch goes in chunks unless a row needs another") {
  const auto mixes = [](const auto& loss_of) {
    Graph graph;
    graph.loss(loss_of(graph.input("x", {kRows, 3}) * graph.parameter("w", {3})));
    return lowered(graph).mixes_rows();
  };
  CHECK_FALSE(mixes([](const Tensor& x) { return 2 * mean(square(x)) + sum(x); }));
  CHECK(mixes([](const Tensor& x) { return sqrt(mean(square(x))); }));
  CHECK(mixes([](const Tensor& x) { return mean(square(x - mean(x, 0))); }));
  CHECK(mixes([](const Tensor& x) { return mean(matmul(x, transpose(x))); }));
}

TEST_CASE("memory follows what is alive at once, and not the depth") {
  const auto workspace = [](int depth, int64_t width) {
    Graph graph;
    Tensor x = graph.input("x", {kRows, width});
    const Tensor w = graph.parameter("w", {width, width});
    for (int layer = 0; layer < depth; ++layer) x = tanh(matmul(x, w));
    graph.output(x);
    return lowered(graph, Goal::predict).workspace;
  };
  CHECK(workspace(200, 32) == workspace(3, 32));
}

TEST_CASE("a map writes over an operand, but only once no later step reads it") {
  Graph graph;
  const Tensor w = graph.parameter("w", {32, 32});
  const Tensor x = matmul(graph.input("x", {kRows, 32}), w);
  const Tensor first = sin(x);
  const Tensor of_both = matmul(first * x, w);
  graph.output(of_both + matmul(first, w));
  const Program program = lowered(graph, Goal::predict);
  const auto map = std::ranges::find(program.instructions, Kernel::map, &program::Instruction::kernel);
  REQUIRE(map->results == 2);
  REQUIRE(map->operands == 3);
  const program::Operand* operands = &program.operands[map->first_operand];
  CHECK(operands[0].offset != operands[2].offset);
  CHECK(operands[1].offset == operands[2].offset);
}

TEST_CASE("a loop over a sequence takes work and memory in proportion to its steps") {
  const bool in_lanes = GENERATE(false, true);
  const auto cost = [&](int64_t steps) {
    Graph graph;
    graph.loss(mean(graph.gru("second", graph.lstm("first", graph.input("x", {kRows, steps, 3}), 8), 8)));
    const Program program = lower(Network(graph), Goal::train, {.in_lanes = in_lanes, .rows = 32});
    int64_t turns = 0;
    for (const program::Instruction& each : program.instructions) turns += program::Loops(each, 32).turns();
    return std::pair(static_cast<double>(turns), static_cast<double>(program.workspace));
  };
  const auto [work, memory] = cost(20);
  const auto [more_work, more_memory] = cost(200);
  CHECK(more_work < 10.5 * work);
  CHECK(more_memory < 10.5 * memory);
}

TEST_CASE("no window of a convolution is stored, on the way forward or back") {
  const auto workspace = [](int64_t taps) {
    Graph graph;
    const Tensor x = graph.conv("first", graph.input("x", {kRows, 3, 400}), 8, {1});
    graph.loss(mean(square(graph.conv("second", tanh(x), 8, {taps}, {.padding = {taps / 2}}))));
    return static_cast<double>(lowered(graph).workspace);
  };
  CHECK(workspace(31) < 1.3 * workspace(3));
}

TEST_CASE("a large image goes by itself, unless its weights are larger still, or its batch is normalised") {
  const auto chunk = [](int64_t units, bool normalises) {
    Graph graph;
    const Tensor maps = graph.conv("conv", graph.input("x", {kRows, 1, 128, 128}), 8, {1, 1});
    const Tensor y = normalises ? graph.batch_norm("norm", maps) : maps;
    graph.loss(mean(square(graph.dense("head", reshape(y, {kRows, count_of(y.shape())}), units))));
    return lowered(graph).chunk;
  };
  CHECK(chunk(1, false) == 1);
  CHECK(chunk(10, false) > 1);
  CHECK(chunk(1, true) == Program::kWholeBatch);
}

TEST_CASE("a row's cost counts a weight at each position and step") {
  Graph graph;
  const Tensor maps = graph.conv("conv", graph.input("x", {kRows, 20, 104}), 30, {5});
  graph.output(graph.lstm("cell", transpose(maps), 10));
  CHECK(Network(graph).cost_of_row() == Approx(100 * (20 * 30 * 5 + 40 * (30 + 10))).epsilon(0.03));
}

TEST_CASE("a wide row goes in smaller chunks, which stay in cache") {
  Graph graph;
  graph.loss(mean(sin(graph.input("x", {kRows, 4000}) * graph.parameter("gain", {}))));
  CHECK(lowered(graph).chunk == 64);
}

}  // namespace manyfit::graph
