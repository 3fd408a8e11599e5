// Times graphs of one's own through the public headers, and prints one line of JSON.
//
//     graph_timer NAME [ROUNDS]
//
// NAME is a job of `kJobs`, in member-steps a second; `by_hand`, a perceptron from primitives over the built-in one,
// for each of some shapes; or `lowering`, in seconds for graphs of 1,000 and 10,000 nodes.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <string>

#include <manyfit/manyfit.hpp>

namespace {

using manyfit::Array;
using manyfit::graph::Graph;
using manyfit::graph::kRows;
using manyfit::graph::Tensor;

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median_of(int rounds, const std::function<double()>& measure) {
  std::vector<double> values(rounds);
  std::ranges::generate(values, measure);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Array noise(const std::vector<size_t>& shape) {
  static std::mt19937 generator(0);
  Array array{std::vector<float>(std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies())), shape};
  std::ranges::generate(array.values, [] { return std::uniform_real_distribution<float>(-1, 1)(generator); });
  return array;
}

using Data = std::map<std::string, Array>;

struct Job {
  std::function<Data(Graph&)> build;  ///< and give the data
  int members;
  int batch_size;
  int steps;
};

Data neural_fields(Graph& graph) {
  Tensor h = graph.input("xy", {kRows, 2});
  for (const char* name : {"first", "second"}) h = sin(8 * graph.dense(name, h, 16));
  graph.loss(mean(square(graph.dense("out", h, 3) - graph.input("image", {kRows, 3}))));
  return {{"xy", noise({1024, 2})}, {"image", noise({128, 1024, 3})}};
}

Data tied_weights(Graph& graph) {
  const Tensor w = graph.parameter("w", {100, 20}, {.normal = 0.125});
  const Tensor x = graph.uniform({kRows, 100}) * (graph.uniform({kRows, 100}) < graph.state("density", {}, {0.5, 0.4}));
  const Tensor y = relu(matmul(matmul(x, w), transpose(w)) + graph.parameter("b", {100}));
  graph.loss(mean(manyfit::graph::pow(0.97, graph.arange(100)) * square(y - x)));
  return {};
}

Data oscillators(Graph& graph) {
  const Tensor t = graph.input("t", {kRows, 1});
  const Tensor u = 1 + t * graph.dense("out", tanh(graph.dense("second", tanh(graph.dense("first", t, 32)), 32)), 1);
  const Tensor speed = grad(u, t);
  graph.loss(0.01 * mean(square(grad(speed, t) + graph.state("damping", {}, {3, 2}) * speed + 25 * u)));
  return {{"t", noise({60, 1})}};
}

Data attention(Graph& graph) {
  const Tensor x = graph.input("x", {kRows, 3, 64});
  const auto heads = [&](const char* name) {
    return transpose(reshape(graph.dense(name, layer_norm(x), 64), {kRows, 3, 4, 16}), {0, 2, 1, 3});
  };
  const Tensor mixed = matmul(softmax(matmul(heads("query"), transpose(heads("key"))) / 4), heads("value"));
  Tensor h = x + graph.dense("joined", reshape(transpose(mixed, {0, 2, 1, 3}), {kRows, 3, 64}), 64);
  h += graph.dense("narrow", relu(graph.dense("wide", layer_norm(h), 256)), 64);
  graph.loss(
      mean(square(graph.dense("out", reshape(slice(h, 1, 2, 3), {kRows, 64}), 97) - graph.input("y", {kRows, 97}))));
  return {{"x", noise({1024, 3, 64})}, {"y", noise({1024, 97})}};
}

const std::map<std::string, Job> kJobs{{"neural_fields", {neural_fields, 128, 1024, 48}},
                                       {"tied_weights", {tied_weights, 16, 1024, 100}},
                                       {"oscillators", {oscillators, 128, 60, 200}},
                                       {"attention", {attention, 16, 256, 12}}};

double speed_of(const Job& job, int rounds) {
  Graph graph;
  const Data data = job.build(graph);
  manyfit::Stack stack(graph, {.members = job.members, .devices = "cpu"});
  const auto fit = [&] { stack.fit({data.begin(), data.end()}, {.steps = job.steps, .batch_size = job.batch_size}); };
  return job.members * job.steps / median_of(rounds, [&] { return seconds_of(fit); });
}

/// The speed of a perceptron whose weights are [inputs, outputs], as in JAX, over that of `train`'s with the same
/// shape.
double by_hand(const manyfit::Widths& hidden, size_t inputs, int members, int batch_size, int epochs, int rounds) {
  constexpr size_t kData = 4096;
  const Array x = noise({kData, inputs});
  const Array y = noise({kData, 1});
  Graph graph;
  Tensor h = graph.input("x", {kRows, static_cast<int64_t>(inputs)});
  for (size_t i = 0; i <= hidden.size(); ++i) {
    const int64_t width = i < hidden.size() ? hidden[i] : 1;
    const manyfit::graph::Init init{.uniform = 1 / std::sqrt(h.shape()[1])};
    const Tensor bias = graph.parameter(std::to_string(i) + ".bias", {width}, init);
    h = matmul(h, graph.parameter(std::to_string(i) + ".weight", {h.shape()[1], width}, init)) + bias;
    if (i < hidden.size()) h = maximum(h, 0);
  }
  graph.output(h);
  graph.loss(mean(square(h - graph.input("y", {kRows, 1}))));

  manyfit::Table table;
  table.add_matrix(x.values, inputs);
  table.add_column("y", std::vector<double>(y.values.begin(), y.values.end()));
  manyfit::Options options{.target = {"y"},
                           .members = members,
                           .recipe = "plain",
                           .hidden = hidden,
                           .batch_size = batch_size,
                           .devices = "cpu"};
  const auto built_in = [&](int count) {
    options.epochs = count;
    return seconds_of([&] { manyfit::train(table, options); });
  };
  const auto own = [&] {
    manyfit::Stack(graph, {.members = members, .devices = "cpu"})
        .fit({{"x", x}, {"y", y}}, {.epochs = epochs, .batch_size = batch_size});
  };
  return median_of(rounds, [&] { return (built_in(epochs) - built_in(0)) / seconds_of(own); });
}

/// Builds, differentiates and lowers a graph of which no part has a kernel of its own.
double lowering(int nodes, int rounds) {
  const auto once = [nodes] {
    Graph graph;
    Tensor x = graph.input("x", {kRows, 4});
    for (int block = 0; block < nodes / 10; ++block) {
      const Tensor w = graph.parameter(std::to_string(block), {4, 4});
      const Tensor h = matmul(x, w);
      x = x + 0.5 * tanh(h) * sigmoid(matmul(h, transpose(w)));
    }
    graph.loss(mean(square(x)));
    manyfit::Stack(graph, {.devices = "cpu"}).program();
  };
  return median_of(rounds, [&] { return seconds_of(once); });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  const int rounds = argc > 2 ? std::stoi(argv[2]) : 15;
  if (kJobs.contains(name)) {
    std::printf("{\"%s\": %.0f}\n", name.c_str(), speed_of(kJobs.at(name), rounds));
  } else if (name == "by_hand") {
    std::printf("{\"tiny\": %.3f, \"small\": %.3f, \"medium\": %.3f}\n", by_hand({50}, 8, 128, 32, 40, rounds),
                by_hand({64, 64}, 32, 64, 64, 10, rounds), by_hand({256, 256, 256}, 64, 8, 256, 8, rounds));
  } else if (name == "lowering") {
    std::printf("{\"1000\": %.4f, \"10000\": %.4f}\n", lowering(1000, rounds), lowering(10'000, rounds));
  } else {
    std::fputs("Usage: graph_timer by_hand|lowering|neural_fields|tied_weights|oscillators|attention [ROUNDS]\n",
               stderr);
    return 2;
  }
}
