// Convolutions, recurrent cells and attention, at the sizes where the vector kernels change their layouts and tiles.
#include "lib/core/vectors.hpp"
#include "lib/nn/rows.hpp"
#include "lib/program/lowering/lower.hpp"
#include "tests/conformance/graph_problem.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::conformance {
namespace {

/// Its input depends on a parameter, so that the gradient by that is tested too.
Tensor learned_input(Graph& graph, graph::Shape shape) {
  const Tensor gain = graph.parameter("gain", shape, {.mean = 1, .uniform = 0.5});
  return graph.input("x", graph::with_axis(std::move(shape), 0, kRows)) * gain;
}

/// With the rows in the lanes, or with so few of them that other axes go there.
void check_layers(const std::function<Tensor(Graph&)>& build, uint32_t rows) {
  constexpr uint32_t kFewRows = 3;
  Graph graph;
  const Tensor y = build(graph);
  graph.loss(mean(sin(y) * graph.input("direction", y.shape())));
  rows <= kFewRows ? void(computation_of(graph) = with_fixed_rows(computation_of(graph), rows)) : graph.output(y);
  const GraphProblem problem(graph, rows);
  for (const Backend& backend : general_candidates()) problem.check(backend);
}

/// The outputs of a network's first row, alone and among others.
void check_first_row(const Graph& graph, uint32_t rows) {
  const GraphProblem problem(graph, rows);
  for (const Backend& backend : general_candidates()) {
    if (backend.is_gpu() || backend.engine != EngineKind::fused) continue;
    const auto engine = problem.start(backend);
    const auto outputs = [&](size_t count) {
      Floats all(count * engine->network().outputs());
      engine->forward(engine->all_slots(), {problem.spec.data.x, count}, Mode::predicting, all);
      all.resize(engine->network().outputs());
      return all;
    };
    CHECK(outputs(1) == outputs(rows));
  }
}

}  // namespace

TEST_CASE("seeded random convolutions and pools agree with their definitions") {
  for (uint32_t seed = 0; seed < graphs_to_try(14); ++seed) {
    uint64_t draws = 0;
    const auto among = [&](std::initializer_list<int64_t> all) {
      return all.begin()[Random{seed}.draw(Purpose::self_check, draws++).word[0] % all.size()];
    };
    const auto rows = static_cast<uint32_t>(among({1, 3, 5, 17, 35}));
    const size_t axes = rows > 5 ? 1 : among({1, 2});
    const auto each = [&](std::initializer_list<int64_t> all) {
      return collect<int64_t>(indices(axes), [&](size_t /*axis*/) { return among(all); });
    };
    const auto build = [&](Graph& graph) {
      graph::Shape shape = graph::with_axis(each({5, 6, 7}), 0, among({1, 3, 14}));
      Tensor x = learned_input(graph, shape);
      for (const std::string name : {"first", "second"}) {
        const int64_t inputs = x.shape()[1];
        const int64_t groups = among({1, 1, inputs % 2 == 0 ? 2 : 1, inputs});
        const int64_t outputs = groups == 1 ? among({1, 6, 16}) : among({1, 2});
        const bool transposed = among({0, 0, 1}) == 1 && x.shape().back() > 2 && x.shape()[2] > 2;
        const graph::Window window{each({1, 1, 2, 3}), each({transposed ? 0 : 2, 1}), each({1, 2, transposed ? -1 : 3}),
                                   each({1, 1, 2}), groups};
        graph::Shape size = each({1, 2, transposed ? 3 : 2});
        size.insert(size.begin(), {transposed ? inputs : groups * outputs, transposed ? outputs : inputs / groups});
        if (transposed) size.back() += 1;
        const Tensor weight = graph.parameter(name, size, {.uniform = 0.4});
        x = transposed ? conv_transpose(x, weight, {window.stride, window.padding, {-1}, window.dilation, groups})
                       : conv(x, weight, window);
        x = tanh(x + graph.parameter(name + ".bias", graph::with_axis(each({1}), 0, x.shape()[1]), {.uniform = 0.3}));
      }
      const graph::Window pool{.stride = each({1, 2, 3}), .padding = {1}};
      return among({0, 1}) == 0 ? avg_pool(x, each({2, 3}), pool) : max_pool(x, each({2, 3}), pool);
    };
    CAPTURE(seed, rows);
    check_layers(build, rows);
  }
}

TEST_CASE("batch normalisation after a convolution is right, with its sums inside its maps") {
  const auto build = [](Graph& graph) {
    const Tensor x = graph.conv("conv", learned_input(graph, {2, 4, 3}), 13, {3, 2}, {.padding = {1}});
    return max_pool(tanh(graph.batch_norm("norm", x)), {2, 2});
  };
  for (const uint32_t rows : {3, 37}) check_layers(build, rows);
}

TEST_CASE("group normalisation is right, whose channels change places in memory") {
  const auto build = [](Graph& graph) {
    const Tensor x = graph.conv("first", learned_input(graph, {2, 21}), 18, {3});
    const Tensor groups = layer_norm(reshape(x, {kRows, 3, 6 * 19}));
    return graph.conv("second", reshape(groups, x.shape()), 17, {2});
  };
  for (const uint32_t rows : {2, 18}) check_layers(build, rows);
}

TEST_CASE("of equal values in a window, the first gets the gradient") {
  for (const int64_t taps : {2, 6}) {
    Graph graph;
    const Tensor flat = graph.parameter("flat", {taps, taps}) + 0 * graph.input("x", {kRows, 1, 1});
    graph.loss(mean(max_pool(flat, {taps, taps})));
    Floats expected(taps * taps);
    expected[0] = 1;
    const GraphProblem problem(graph, 4);
    for (const Backend& backend : general_candidates()) {
      const auto engine = problem.start(backend);
      advance_all(*engine, 1);
      CHECK(read(*engine, Part::first_moment, 0) == expected);
    }
  }
}

TEST_CASE("a recurrent weight's gradient is right, summed in place or as one product") {
  for (const auto& [rows, width] : {std::pair<uint32_t, int64_t>{1, 13}, {2, 13}, {35, 5}, {4, 84}}) {
    CAPTURE(rows, width);
    const auto build = [own = width](Graph& graph) {
      return graph.lstm("cell", learned_input(graph, {6, 2}), own, own == 5);
    };
    check_layers(build, rows);
  }
}

TEST_CASE("attention is right with the rows in the lanes, and one row at a time") {
  for (const auto& [rows, steps] : {std::pair<uint32_t, int64_t>{19, 7}, {4, 61}}) {
    CAPTURE(rows, steps);
    const auto build = [count = steps](Graph& graph) {
      const Tensor tokens = Operands::indices(graph.input("x", {kRows, count}), 5);
      const Tensor x = take(graph.parameter("table", {5, 18}, {.normal = 1}), tokens, 0) +
                       graph.parameter("places", {count, 18}, {.normal = 1});
      const Tensor places = graph.arange(count);
      const Tensor allowed = (places <= reshape(places, {count, 1})) & reshape(tokens > 0, {kRows, 1, count});
      return mean(dropout(attention(graph.dense("query", layer_norm(x), 18), x, x, allowed), 0.2), 1);
    };
    Graph graph;
    graph.output(build(graph));
    CHECK((lower(Network(graph), Goal::predict, {.in_lanes = true}).chunk == 1) == (steps > 7));
    check_layers(build, rows);
  }
}

TEST_CASE("a row's bits do not depend on the rows beside it, though its windows overlap") {
  Graph graph;
  const Tensor x = graph.conv("first", graph.input("x", {kRows, 2, 5, 3}), 5, {2, 2}, {.padding = {1}});
  const Tensor y = conv_transpose(sin(x), graph.parameter("second", {5, 3, 3, 4}, {.uniform = 1}));
  graph.output(y);
  graph.loss(mean(y));
  check_first_row(graph, 50);
}

}  // namespace manyfit::conformance
