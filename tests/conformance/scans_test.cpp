// Running totals, sorting and derivatives of one's own are made of other operations, so the reference formulas would
// share a mistake in them. These are held to plain loops.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/conformance/graph_problem.hpp"

namespace manyfit::conformance {
namespace {

using graph::Tensor;

/// `function` of rows of so many values, on each engine.
void check_rows(const std::function<Tensor(const Tensor&)>& function, size_t width, const Floats& x,
                const Floats& expected) {
  graph::Graph graph;
  const Tensor y = function(graph.input("x", {graph::kRows, static_cast<int64_t>(width)}));
  graph.output(cast(y, graph::Type::real) + graph.parameter("zero", {}));
  const Network network(graph);
  for (const Backend& backend : general_candidates()) {
    INFO(backend.label());
    const auto engine = backend.make({network, {}, {Member()}});
    CHECK_THAT(forward_all(*engine, {x.data(), x.size() / width}, Mode::predicting),
               Catch::Matchers::Approx(expected).epsilon(1e-5).margin(1e-5));
  }
}

}  // namespace

TEST_CASE("running sums and products are those of a loop") {
  for (const size_t width : {1, 2, 5, 8, 17}) {
    CAPTURE(width);
    const Floats x = random_floats(3 * width, 1);
    Floats sums(x.size());
    Floats products(x.size());
    for (size_t first = 0; first < x.size(); first += width) {
      std::partial_sum(&x[first], &x[first] + width, &sums[first]);
      std::partial_sum(&x[first], &x[first] + width, &products[first], std::multiplies());
    }
    check_rows([](const Tensor& row) { return cumsum(row); }, width, x, sums);
    check_rows([](const Tensor& row) { return cumprod(row); }, width, x, products);
  }
  check_rows(
      [](const Tensor& row) {
        return cumsum(reshape(row, {graph::kRows, 3, 2}), 1);
      },
      6, {1, 2, 3, 4, 5, 6}, {1, 2, 4, 6, 9, 12});
  check_rows([](const Tensor& row) { return cumsum(row > 0); }, 4, {1, -1, 2, 3}, {1, 1, 2, 3});
}

TEST_CASE("a running product has its gradient at zeros") {
  // Of a + ab + abc.
  check_rows([](const Tensor& row) { return grad(sum(cumprod(row), 1), row); }, 3, {2, 0, 5, 0, 3, 0, 0, 0, 7},
             {1, 12, 0, 4, 0, 0, 1, 0, 0});
}

TEST_CASE("argsort is a stable sort with NaN last") {
  const Floats choices{-INFINITY, -1, -0.0F, 0, 1, 1, 2.5, INFINITY, NAN};
  const auto is_before = [](float a, float b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  for (const size_t width : {1, 2, 3, 7, 8, 13}) {
    CAPTURE(width);
    Floats x = random_floats(20 * width, 2);
    for (float& value : x) value = choices[static_cast<size_t>((value + 2) * 2.24F)];
    Floats order(x.size());
    for (size_t first = 0; first < x.size(); first += width) {
      const std::span own(&order[first], width);
      std::iota(own.begin(), own.end(), 0);
      std::ranges::stable_sort(own, is_before, [&](float place) { return x[first + static_cast<size_t>(place)]; });
    }
    check_rows([](const Tensor& row) { return argsort(row); }, width, x, order);
  }
  check_rows(
      [](const Tensor& row) {
        return argsort(reshape(row, {graph::kRows, 3, 2}), 1);
      },
      6, {5, 1, 3, 2, 4, 0}, {1, 2, 2, 0, 0, 1});
}

TEST_CASE("a derivative of one's own replaces the true one, even if it is not linear") {
  // The value is 2x, and its gradient is clipped.
  const auto clipped = [](const Tensor& x) {
    return with_gradient(2 * x, {x}, [](const Tensor& dy) { return std::vector{minimum(dy, 5)}; });
  };
  const Floats x{-1, 1, 3};
  check_rows(clipped, 1, x, {-2, 2, 6});
  const auto first = [&](const Tensor& row) { return grad(square(clipped(row)), row); };
  check_rows(first, 1, x, {-4, 4, 5});
  // The rule's own slope is 1 or 0, and its operand 2y passes the rule once more.
  check_rows([&](const Tensor& row) { return grad(first(row), row); }, 1, x, {2, 2, 0});
  // Two uses have a gradient each, and the rule gets their sum.
  check_rows(
      [&](const Tensor& row) {
        const Tensor y = clipped(row);
        return grad(3 * y + 4 * y, row);
      },
      1, x, {5, 5, 5});

  graph::Graph graph;
  const Tensor w = graph.parameter("w", {2}, {.mean = 1});
  const Tensor b = graph.parameter("b", {2}, {.mean = 1});
  const Tensor y = with_gradient(floor(w + b), {w, b}, [](const Tensor& dy) { return std::vector{square(dy), -dy}; });
  graph.loss(sum(y * graph.constant({3, -4}, {2})));
  const GraphProblem problem(graph, 1);
  for (const Backend& backend : general_candidates()) {
    const auto engine = problem.start(backend);
    advance_all(*engine, 1);
    CHECK(read(*engine, Part::first_moment, 0) == Floats{9, 16, -3, 4});
  }
}

}  // namespace manyfit::conformance
