// Every primitive on every engine.
#include <set>

#include "lib/graph/rewrite.hpp"
#include "lib/program/recognise.hpp"
#include "tests/conformance/graph_problem.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::conformance {
namespace {

struct Sizes {
  uint32_t rows;
  int64_t m;
  int64_t n;
  int64_t fixed_rows = 0;
};

/// The gradient of its loss holds a first derivative of the operation, or for `order` 1 a second.
Graph graph_of(const Operation& operation, Sizes sizes, int order) {
  Graph graph;
  const Tensor y = use_of(operation, graph, graph.input("x", {kRows, 3}), sizes.m, sizes.n, order, sizes.fixed_rows);
  graph.output(y);
  graph.loss(mean(y * graph.input("direction", y.shape())));
  return graph;
}

void check_everywhere(const Graph& graph, uint32_t rows) {
  const GraphProblem problem(graph, rows);
  for (const Backend& backend : general_candidates()) problem.check(backend);
}

}  // namespace

TEST_CASE("the list of operations has every primitive and every function") {
  std::set<graph::Op> primitives{graph::Op::composite};
  std::set<Function> functions;
  for (const Operation& operation : all_operations()) {
    const Graph graph = graph_of(operation, {1, 2, 3}, 1);
    const graph::Nodes& nodes = *computation_of(graph).nodes;
    for (const int id : needed_by(computation_of(graph).results())) {
      primitives.insert(nodes[id].op);
      if (nodes[id].op == graph::Op::function) functions.insert(nodes[id].function);
    }
  }
  CHECK(primitives.size() == static_cast<size_t>(graph::Op::composite) + 1);
  CHECK(functions.size() == static_cast<size_t>(Function::truncate));
}

TEST_CASE("every operation has its reference formula's values and derivatives, at awkward sizes") {
  for (const Operation& operation : all_operations()) {
    for (const auto& [sizes, order] :
         {std::pair<Sizes, int>{{1, 1, 2}, 1}, {{19, 3, 17}, 0}, {{2, 2, 17, 3}, 1}, {{261, 2, 2}, 0}}) {
      CAPTURE(operation.name, sizes.rows, sizes.fixed_rows, order);
      if (sizes.rows < 100 || operation.name != "pairs of rows")
        check_everywhere(graph_of(operation, sizes, order), sizes.rows);
    }
  }
}

// The case above holds every engine to these derivatives, which they all get from the graph.
TEST_CASE("every operation's first and second derivatives follow finite differences") {
  for (const Operation& operation : all_operations()) {
    for (const int order : {0, 1}) {
      CAPTURE(operation.name, order);
      const Graph graph = graph_of(operation, {5, 2, 3}, order);
      const GraphProblem problem(graph, 5);
      problem.check(reference_backend());
      problem.check_differences(reference_backend());
    }
  }
}

TEST_CASE("products cross the edges of every tile and block") {
  struct Product {
    uint32_t rows;
    int64_t inputs;
    int64_t outputs;
  };
  for (const auto [rows, inputs, outputs] : {Product{67, 35, 14}, {3, 261, 50}, {2, 13, 259}, {275, 1, 33}}) {
    CAPTURE(rows, inputs, outputs);
    Graph graph;
    const Tensor w = graph.parameter("w", {inputs, outputs}, {.uniform = 0.3});
    const Tensor v = graph.parameter("v", {outputs, 3}, {.uniform = 0.3});
    const Tensor x = graph.input("x", {kRows, inputs}) * graph.parameter("gain", {}, {.mean = 1});
    const Tensor y = tanh(matmul(x, w));
    // The last term reaches across the rows, so that the batch goes through whole.
    graph.loss(mean(square(matmul(y, v))) + mean(square(matmul(w, v))) + mean(y * mean(y, 0)));
    check_everywhere(graph, rows);
  }
}

// Quick divisions and roots are off in the last place. On a GPU, only hardware shows that.
TEST_CASE("a whole quotient and a whole root are exact, so that they can be rounded down", "[small]") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 1});
  graph.output(graph::concatenate({floor(41 * x / 41), floor(97 * x / 97), floor(x * x / x), floor(sqrt(x * x))}, 1));
  Floats whole(500);
  Floats expected;
  for (float next = 1; float& each : whole) expected.insert(expected.end(), 4, each = next++);
  for (const Backend& backend : general_candidates()) {
    INFO(backend.label());
    const auto engine = backend.make({Network(graph), {}, {Member()}});
    CHECK(forward_all(*engine, {whole.data(), whole.size()}, Mode::predicting) == expected);
  }
}

TEST_CASE("a gradient stops where it is told to") {
  Graph graph;
  const Tensor y = graph.dense("layer", graph.input("x", {kRows, 3}), 2);
  const Tensor frozen = stop_gradient(graph.dense("frozen", y, 2));
  graph.parameter("unused", {3}, {.mean = 1});
  graph.loss(mean(y * frozen));
  GraphProblem problem(graph, 9);
  for (const Backend& backend : general_candidates()) problem.check(backend);

  // Weight decay still reaches what has no gradient.
  problem.spec.members[0].optimizer = {.kind = OptimizerKind::adamw, .lr = 0.1, .weight_decay = 1};
  for (const Backend& backend : general_candidates()) {
    const auto engine = problem.start(backend);
    const Floats before = read(*engine, Part::weights, 0);
    advance_all(*engine, 1);
    for (size_t i = 8; i < before.size(); ++i) CHECK(read(*engine, Part::weights, 0)[i] == Approx(0.9 * before[i]));
  }
}

TEST_CASE("state takes its new values all at once, and the optimizer leaves it alone") {
  Graph graph;
  const Tensor running = graph.state("running", {3}, {.mean = 0.5});
  const Tensor x = graph.input("x", {kRows, 3}) * graph.parameter("w", {3}, {.mean = 1});
  const Tensor first = graph.state("first", {}, {.mean = 1});
  const Tensor second = graph.state("second", {}, {.mean = 2});
  graph.state("fixed", {2}, {.uniform = 1});
  graph.update(running, 0.9 * running + 0.1 * max(x, 0));
  graph.update(first, second);
  graph.update(second, first);
  graph.output(x - where(graph.training(), 0, running));
  graph.loss(sum(square(x - running), 1) * first);
  GraphProblem problem(graph, 300);
  for (const Backend& backend : general_candidates()) problem.check(backend);

  problem.spec.members[0].optimizer = {.kind = OptimizerKind::adamw, .lr = 0.1, .weight_decay = 1, .clip = 1};
  for (const Backend& backend : general_candidates()) {
    const auto engine = problem.start(backend);
    const Floats before = read(*engine, Part::weights, 0);
    advance_all(*engine, 4);
    const Floats after = read(*engine, Part::weights, 0);
    CHECK(Floats(after.begin() + 6, after.end()) == Floats(before.begin() + 6, before.end()));
  }
}

TEST_CASE("layer kernels work among other operations, with their weights either way round") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 5});
  const Tensor bias = graph.parameter("bias", {18}, {.uniform = 1});
  const Tensor gate = graph.parameter("gate", {18}, {.uniform = 1});
  const Tensor hidden = maximum(bias + matmul(x * 2, graph.parameter("in_out", {5, 18}, {.uniform = 1})), 0);
  const Tensor left = relu(graph.dense("left", hidden, 18));
  const Tensor right = sigmoid(graph.dense("right", layer_norm(hidden + graph.arange(18)), 18));
  const Tensor logits = graph.dense("out", graph::concatenate({left * gate, right, slice(hidden, 1, 3, 9)}, 1), 3);
  graph.output(softmax(logits));
  graph.loss(mean(cross_entropy(logits, graph.input("label", {kRows}, Type::integer))));
  REQUIRE(Network(graph).recognised().layers.size() == 5);
  for (const uint32_t rows : {1, 21, 277}) check_everywhere(graph, rows);

  // A GPU's fused engine hands such a graph over.
  const GraphProblem problem(graph, 5);
  for (const Backend& backend : candidates()) problem.check(backend);
}

TEST_CASE("members with unlike batches and data of their own train as they do in the reference") {
  for (const char* name : {"batch normalisation", "pairs of rows", "other rows", "an embedding", "facts", "draws"}) {
    CAPTURE(name);
    const std::vector<Operation> all = all_operations();
    const Graph graph = graph_of(*std::ranges::find(all, name, &Operation::name), {1, 2, 3}, 0);
    GraphProblem problem(graph, 33, 3);
    problem.spec.data.x_size = size_t{33} * 3;
    problem.spec.data.rows = 11;
    for (uint32_t id = 0; Member & member : problem.spec.members) {
      member.train = {11};
      member.data_start.x = size_t{11} * 3 * id;
      member.valid = {9 - 4 * id};
      member.batch_size = 3 + 2 * id++;
      member.shuffle = true;
    }
    const auto trained = [&](const Backend& backend) {
      const auto engine = problem.start(backend);
      advance_all(*engine, 5);
      Floats found(3 * engine->network().parameters());
      engine->read(Part::first_moment, 0, found);
      for (const LossSum loss : engine->validate(engine->all_slots())) found.push_back(static_cast<float>(loss.mean()));
      return found;
    };
    const Floats expected = trained(reference_backend());
    for (const Backend& backend : general_candidates())
      CHECK(distance(trained(backend), expected) <= tolerance(backend, problem.spec.network));
  }
}

}  // namespace manyfit::conformance
