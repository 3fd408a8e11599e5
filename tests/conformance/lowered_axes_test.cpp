// The passes that follow an axis through a graph: each keeps the values, and saves what it is there to save.
#include <algorithm>

#include "lib/program/lowering/lower.hpp"
#include "tests/conformance/graph_problem.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::conformance {
namespace {

Program program_in_lanes(const Graph& graph) {
  return lower(Network(graph), Goal::train, {.in_lanes = true, .rows = 32});
}

int64_t multiply_adds_of_row(const Graph& graph) {
  int64_t count = 0;
  for (const program::Instruction& each : program_in_lanes(graph).instructions)
    count += each.kernel == program::Kernel::product ? program::Loops(each, 1).turns() : 0;
  return count;
}

void check_on_cpus(const Graph& graph, uint32_t rows) {
  const GraphProblem problem(graph, rows);
  for (const Backend& backend : candidates()) {
    if (!backend.is_gpu()) problem.check(backend);
  }
}

}  // namespace

TEST_CASE("the tokens that nothing reads are computed only as keys and values") {
  const auto reading = [](int64_t first, int64_t end) {
    Graph graph;
    const Tensor x = graph.dense("in", graph.input("x", {kRows, 5, 2}), 6);
    const Tensor mixed = x + attention(graph.dense("query", x, 6), x, x);
    const Tensor wide = tanh(graph.dense("up", layer_norm(mixed), 40));
    const Tensor y = mixed + graph.dense("down", wide * graph.uniform(wide.shape()), 6);
    graph.loss(mean(square(slice(y, 1, first, end))) + mean(sin(slice(slice(y, 1, end - 1, end), 2, 1, 4))));
    return graph;
  };
  CHECK(multiply_adds_of_row(reading(4, 5)) < 0.25 * multiply_adds_of_row(reading(0, 5)));
  for (const int64_t first : {1, 3}) {
    const Graph graph = reading(first, 4);
    const GraphProblem problem(graph, 7);
    for (const Backend& backend : general_candidates()) problem.check(backend);
  }
}

TEST_CASE("what comes before a pooling is right tap by tap, whether or not the windows fill the image") {
  const bool takes_largest = GENERATE(true, false);
  const graph::Shape size = GENERATE(graph::Shape{2, 2}, graph::Shape{3, 1}, graph::Shape{2, 4});
  const int norm = GENERATE(0, 1, 2);
  CAPTURE(takes_largest, size, norm);
  Graph graph;
  const Tensor maps = graph.conv("conv", graph.input("x", {kRows, 2, 7, 9}), 3, {2, 2});
  const Tensor skipped = sin(maps);
  const Tensor normal = norm == 0 ? maps + skipped + graph.conv("beside", skipped, 3, {1, 1})
                        : norm == 1
                            ? graph.batch_norm("norm", maps)
                            : maps - mean(square(maps), 1, true) + graph.parameter("place", {6, 8}, {.uniform = 1});
  const Tensor y = slice(tanh(normal), 3, 0, takes_largest ? 8 : 7);
  graph.loss(mean(sin(3 * (takes_largest ? max_pool(y, size) : avg_pool(y, size)))));
  check_on_cpus(graph, 19);
}

TEST_CASE("between a convolution and its pooling, little is stored") {
  Graph graph;
  const Tensor maps = graph.conv("conv", graph.input("x", {kRows, 1, 200}), 32, {1});
  graph.loss(mean(square(max_pool(relu(graph.batch_norm("norm", maps)), {2}))));
  CHECK(program_in_lanes(graph).workspace < 3.5 * 32 * graph::count_of(maps.shape()));
}

TEST_CASE("a loss that draws its data has them as rows, unless something tells one from another") {
  using Loss = Tensor (*)(Graph&, const Tensor&);
  const std::pair<Loss, int64_t> cases[]{
      {[](Graph& /*graph*/, const Tensor& y) { return mean(square(y)); }, 300},
      {[](Graph& /*graph*/, const Tensor& y) { return mean(square(y - mean(y, 0))); }, 300},
      {[](Graph& graph, const Tensor& y) {
         return mean(square(y - graph.uniform({300, 1}))) + max(y);
       },
       300},
      {[](Graph& /*graph*/, const Tensor& y) { return mean(square(matmul(transpose(y), y))); }, 300},
      {[](Graph& /*graph*/, const Tensor& y) { return mean(square(matmul(y, transpose(y)))); }, 0},
      {[](Graph& /*graph*/, const Tensor& y) { return mean(square(slice(y, 0, 1, 300) - slice(y, 0, 0, 299))); }, 0},
      {[](Graph& graph, const Tensor& y) {
         return mean(square(y * reshape(graph.arange(300) / 300, {300, 1})));
       },
       0},
      {[](Graph& /*graph*/, const Tensor& y) {
         return mean(square(max(reshape(y, {100, 15}), 1)));
       },
       0}};
  for (int index = 0; const auto& [loss_of, rows] : cases) {
    INFO("case " << index++);
    Graph graph;
    const Tensor w = graph.parameter("w", {5, 3}, {.uniform = 1});
    graph.loss(loss_of(graph, tanh(matmul(matmul(graph.uniform({300, 5}), w), transpose(w)))));
    CHECK(program_in_lanes(graph).drawn_rows == rows);
    check_on_cpus(graph, 2);
  }
}

}  // namespace manyfit::conformance
