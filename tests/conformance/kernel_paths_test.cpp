// The paths that the general kernels choose by sizes and strides, at sizes on both sides of each choice.
#include <algorithm>
#include <array>
#include <cmath>

#include "lib/program/lowering/lower.hpp"
#include "tests/conformance/graph_problem.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::conformance {
namespace {

void check_on_every_engine(const Graph& graph, uint32_t rows) {
  const GraphProblem problem(graph, rows);
  for (const Backend& backend : general_candidates()) problem.check(backend);
}

/// A loss that tells every element of `y` from the others.
Tensor weighed(Graph& graph, const Tensor& y) {
  graph::Shape shape = y.shape();
  std::ranges::replace(shape, kRows, 1);
  return mean(y * graph.constant(random_floats(graph::count_of(shape), 3), shape));
}

/// The first rows of an input, as a tensor without rows.
Tensor first_rows(Graph& graph, const Tensor& x, int64_t count) { return take_nearest(x, graph.arange(count), 0); }

std::string training_program(const Graph& graph) {
  return lower(Network(graph), Goal::train, {.in_lanes = true, .rows = 40}).to_text();
}

}  // namespace

TEST_CASE("a flat product is right however its factors lie, in place or packed, by tiles or by dots") {
  using Sizes = std::array<int64_t, 3>;
  for (const auto& [m, k, n] : {Sizes{1, 37, 1},
                                {1, 19, 131},
                                {1, 261, 17},
                                {1, 4101, 3},
                                {3, 33, 21},
                                {5, 2, 67},
                                {7, 259, 9},
                                {35, 3, 19},
                                {51, 18, 5},
                                {53, 5, 50},
                                {2, 6, 263}}) {
    for (const int turned : {0, 1, 2, 3}) {
      CAPTURE(m, k, n, turned);
      Graph graph;
      const auto factor = [&](const char* name, int64_t lines, int64_t columns, bool is_turned) {
        return is_turned ? transpose(graph.parameter(name, {columns, lines}, {.uniform = 1}))
                         : graph.parameter(name, {lines, columns}, {.uniform = 1});
      };
      const Tensor x = mean(graph.input("x", {kRows}));
      const Tensor a = factor("a", m, k, turned % 2 == 1);
      // It ends the member's vector, so nothing may be read past it.
      const Tensor b = factor("b", k, n, turned / 2 == 1);
      graph.loss(weighed(graph, matmul(a, b)) + x);
      check_on_every_engine(graph, 2);
    }
  }
}

TEST_CASE("a row that is a grid trains as flat tensors, through a constant matrix") {
  using Sizes = std::array<int64_t, 4>;
  for (const auto& [rows, points, units, seen] :
       {Sizes{1, 37, 21, 45}, {3, 13, 5, 131}, {2, 270, 3, 2}, {1, 3, 67, 7}}) {
    CAPTURE(rows, points, units, seen);
    Graph graph;
    const Tensor grid = first_rows(graph, graph.input("grid", {kRows, points, 3}), rows);
    const Tensor measured = first_rows(graph, graph.input("measured", {kRows, seen}), rows);
    const Tensor values = graph.dense("second", tanh(graph.dense("first", grid, units)), 7);
    const Tensor response = graph.constant(random_floats(points * 7 * seen, 4), {points * 7, seen});
    graph.loss(mean(square(matmul(reshape(values, {rows, points * 7}), response) - measured)));
    check_on_every_engine(graph, rows);
  }
}

TEST_CASE("sums and products across the rows are right for any width, and from chunk to chunk") {
  for (const int64_t width : {3, 17, 35, 70}) {
    for (const uint32_t rows : {5, 61, 277}) {
      CAPTURE(width, rows);
      Graph graph;
      const Tensor x = graph.input("x", {kRows, width});
      const Tensor square = graph.parameter("square", {width, width}, {.uniform = 0.3});
      const Tensor hidden = tanh(matmul(x, square) + graph.parameter("bias", {width}, {.uniform = 1}));
      const Tensor part = slice(hidden, 1, width / 2 - 1, width);
      graph.loss(weighed(graph, sin(matmul(hidden, transpose(square)))) + weighed(graph, sum(part, 0)));
      check_on_every_engine(graph, rows);
    }
  }
}

TEST_CASE("two arithmetic functions make one step, whichever of their operands are broadcast") {
  using Formula = Tensor (*)(const Tensor&, const Tensor&, const Tensor&);
  const std::pair<std::string, Formula> pairs[]{
      {"add_add", [](const auto& a, const auto& b, const auto& c) { return c + (a + b); }},
      {"add_multiply", [](const auto& a, const auto& b, const auto& c) { return (a + b) * c; }},
      {"subtract_multiply", [](const auto& a, const auto& b, const auto& c) { return c * (a - b); }},
      {"multiply_add", [](const auto& a, const auto& b, const auto& c) { return c + a * b; }},
      {"multiply_subtract", [](const auto& a, const auto& b, const auto& c) { return a * b - c; }},
      {"multiply_subtract_from", [](const auto& a, const auto& b, const auto& c) { return c - a * b; }},
      {"multiply_multiply", [](const auto& a, const auto& b, const auto& c) { return a * b * c; }}};
  for (const auto& [name, formula] : pairs) {
    for (const int first : {0, 1, 2}) {
      CAPTURE(name, first);
      Graph graph;
      const Tensor x[]{graph.input("x", {kRows, 37}), graph.input("t", {kRows, 1}),
                       graph.constant(random_floats(37, 5), {37})};
      const Tensor y = formula(x[first], x[(first + 1) % 3], x[(first + 2) % 3]);
      graph.loss(weighed(graph, sin(y) * graph.parameter("w", {37}, {.uniform = 1})));
      CHECK(training_program(graph).find("= " + name + "(") != std::string::npos);
      for (const uint32_t rows : {3, 53}) check_on_every_engine(graph, rows);
    }
  }
}

TEST_CASE("a chain of functions is cut into as many maps as its length and its operands need") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 5});
  Tensor y = x;
  for (int i = 0; i < 40; ++i) y = 0.9 * y + sin(x * graph.parameter("w" + std::to_string(i), {5}, {.uniform = 1}));
  graph.loss(weighed(graph, y));
  check_on_every_engine(graph, 21);
}

TEST_CASE("a derivative by an input stores neither its ones nor its reshaped values") {
  Graph graph;
  const Tensor t = graph.input("t", {kRows, 1});
  const Tensor u = graph.dense("out", tanh(graph.dense("second", tanh(graph.dense("first", t, 19)), 35)), 1);
  const Tensor speed = gradient_of_sum(u, t);
  graph.loss(mean(square(gradient_of_sum(speed, t) + speed + 3 * u)));
  CHECK(training_program(graph).find("multiply(1, ") == std::string::npos);
  CHECK(training_program(graph).find("copy(B") == std::string::npos);
  for (const uint32_t rows : {7, 59}) check_on_every_engine(graph, rows);
}

TEST_CASE("the parts of a shared matrix's gradient make one product, whichever way round each uses it") {
  for (const int64_t width : {5, 7}) {
    Graph graph;
    const Tensor w = graph.parameter("w", {5, width}, {.uniform = 0.5});
    const Tensor turned = transpose(w);
    const Tensor x = graph.input("x", {kRows, 5});
    const Tensor y = matmul(sin(matmul(tanh(matmul(sin(matmul(x, w)), turned)), w)), turned);
    graph.loss(weighed(graph, y) + weighed(graph, sin(turned)) + weighed(graph, matmul(cast(x > 0, Type::real), w)));
    CHECK(training_program(graph).find(", 4]: ") != std::string::npos);
    for (const uint32_t rows : {3, 270}) check_on_every_engine(graph, rows);
  }
}

TEST_CASE("tanh in a map is accurate near zero, reaches one, and keeps a NaN") {
  Graph graph;
  graph.output(tanh(graph.input("x", {kRows}) * graph.parameter("one", {}, {.mean = 1})));
  StackSpec spec{Network(graph)};
  spec.members.resize(1);
  Floats x{0, 1e30F, -1e30F, NAN};
  for (float each = 1e-12F; each < 20; each *= 1.01F) x.insert(x.end(), {each, -each});
  for (const Backend& backend : general_candidates()) {
    INFO(backend.label());
    const auto engine = backend.make(spec);
    engine->initialize();
    Floats y(x.size());
    engine->forward(engine->all_slots(), {x.data(), x.size()}, Mode::predicting, y);
    CHECK(Floats(y.begin(), y.begin() + 3) == Floats{0, 1, -1});
    CHECK(std::isnan(y[3]));
    double worst = 0;
    for (size_t i = 4; i < x.size(); ++i) worst = std::max(worst, std::abs(y[i] / std::tanh(double{x[i]}) - 1));
    CHECK(worst < 5e-7);
    CHECK(*std::max_element(y.begin() + 4, y.end()) == 1);
  }
}

}  // namespace manyfit::conformance
