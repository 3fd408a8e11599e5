// What <manyfit/graph.hpp> computes, refuses and prints.
#include <cmath>

#include "lib/graph/evaluate.hpp"
#include "lib/program/network.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::graph {
namespace {

using Numbers = std::vector<double>;

Numbers numbers_of(const Tensor& x) { return evaluate({&x, 1})[0].numbers; }

}  // namespace

TEST_CASE("operations give what NumPy's do") {
  Graph graph;
  const Tensor a = graph.constant({1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor order = graph.constant({2, 0}, {2}, Type::integer);
  CHECK(numbers_of(a + graph.constant({10, 20}, {2, 1})) == Numbers{11, 12, 13, 24, 25, 26});
  CHECK(numbers_of(transpose(a)) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(numbers_of(matmul(a, transpose(a))) == Numbers{14, 32, 32, 77});
  CHECK(numbers_of(matmul(order, a)) == Numbers{2, 4, 6});
  CHECK(numbers_of(slice(a, -1, 1, 3)) == Numbers{2, 3, 5, 6});
  CHECK(numbers_of(concatenate({a, slice(a, 1, 0, 1)}, 1)) == Numbers{1, 2, 3, 1, 4, 5, 6, 4});
  CHECK(numbers_of(take(a, order, 1)) == Numbers{3, 1, 6, 4});
  CHECK(take(a, 1, 0).shape() == Shape{3});
  CHECK(numbers_of(take_along_axis(a, reshape(order, {2, 1}), 1)) == Numbers{3, 4});
  CHECK(numbers_of(sum(a, 0)) == Numbers{5, 7, 9});
  CHECK(numbers_of(mean(a)) == Numbers{3.5});
  CHECK(numbers_of(min(a, 1)) == Numbers{1, 4});
  CHECK(numbers_of(sum((a >= 2) & (a < 5))) == Numbers{3});
  CHECK(numbers_of(order / 4) == Numbers{0.5, 0});
  CHECK(numbers_of(cast(slice(a, 0, 0, 1) - 2.5, Type::integer)) == Numbers{-1, 0, 0});
  CHECK(numbers_of(cross_entropy(a, order))[0] == Approx(std::log(1 + std::exp(-1) + std::exp(-2))));
  CHECK(std::isnan(numbers_of(take(a, order + 1, 1))[0]));
  CHECK((order * 2).type() == Type::integer);
  CHECK((order * 2.0).type() == Type::real);
}

TEST_CASE("derivatives are right at kinks, at ties and far out") {
  Graph graph;
  const Tensor x = graph.constant({-200, 0, 2, 2}, {4});
  CHECK(numbers_of(grad(relu(x), x)) == Numbers{0, 0, 1, 1});
  CHECK(numbers_of(grad(maximum(0, x), x)) == Numbers{0, 0, 1, 1});
  CHECK(numbers_of(grad(abs(x), x)) == Numbers{-1, 0, 1, 1});
  CHECK(numbers_of(grad(max(x), x)) == Numbers{0, 0, 0.5, 0.5});
  CHECK(numbers_of(grad(softplus(x), x))[1] == 0.5);
  CHECK(numbers_of(grad(pow(abs(x), 1.5), x))[1] == 0);
  CHECK(numbers_of(grad(grad(sigmoid(5 * x), x), x))[0] == 0);
  CHECK(numbers_of(grad(grad(grad(pow(x, 4), x), x), x)) == Numbers{-4800, 0, 48, 48});
  CHECK(numbers_of(grad(grad(3 * x, x), x)) == Numbers{0, 0, 0, 0});

  // Equal values are still different tensors.
  const Tensor one = x * 2;
  const Tensor other = x * 2;
  CHECK(numbers_of(grad(one * other, one)) == numbers_of(other));
}

TEST_CASE("an error names the operation, the shapes and the way out") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 3});
  const Tensor y = graph.input("y", {kRows});
  const Tensor w = graph.parameter("w", {4, 5});
  CHECK_THROWS_WITH(x + w, mentions("add cannot take [rows, 3] and [4, 5]"));
  CHECK_THROWS_WITH(x > w, mentions("greater cannot take [rows, 3] and [4, 5]"));
  CHECK_THROWS_WITH(x >= w, mentions("greater_equal cannot take [rows, 3] and [4, 5]"));
  CHECK_THROWS_WITH(matmul(x, w), mentions("matmul cannot take [rows, 3] and [4, 5]: the last axis of the first"));
  CHECK_THROWS_WITH(slice(x, 1, 0, 1) - y,
                    mentions("subtract cannot take [rows, 1] and [rows]") && mentions("Reshape"));
  CHECK_THROWS_WITH(reshape(x, {3, kRows}),
                    mentions("reshape cannot take [rows, 3]") && mentions("each side of the rows"));
  CHECK_THROWS_WITH(mean(x, 2), "mean cannot take [rows, 3]: there is no axis 2.");
  CHECK_THROWS_WITH(slice(x, 0, 0, 1), mentions("the rows cannot be sliced"));
  CHECK_THROWS_WITH(concatenate({x, w}, 1), mentions("other axes must be equal"));
  CHECK_THROWS_WITH(take(w, y, 0), mentions("must be integers"));
  CHECK_THROWS_WITH(take(w, 4, 0), mentions("index 4 is not from 0 to 3"));
  CHECK_THROWS_WITH(where(x, x, 0), mentions("must be boolean"));
  CHECK_THROWS_WITH(x * Graph().input("x", {kRows, 3}), mentions("different graphs"));
  CHECK_THROWS_WITH(grad(x, x > 0), mentions("grad cannot take"));
  CHECK_THROWS_WITH(grad(x * x, slice(x, 1, 0, 1)), mentions("not computed from the second"));
  CHECK_THROWS_WITH(reshape(x, {-1}), mentions("-1 is kRows"));
  static_assert(!std::is_convertible_v<double, Axes>, "max(x, 0.0) must not pass for maximum");
  CHECK_THROWS_WITH(graph.parameter("w", {1}), mentions("'w'") && mentions("taken"));
  CHECK_THROWS_WITH(graph.parameter("a/b", {1}), mentions("letters, digits"));
  CHECK_THROWS_WITH(graph.input("z", {3}), mentions("kRows"));
  CHECK_THROWS_WITH(graph.constant({1, 2}, {3}), mentions("[3] from 2 values"));
  CHECK_THROWS_WITH(graph.loss(x), mentions("loss cannot take [rows, 3]") && mentions("mean"));
  CHECK_THROWS_WITH(graph.output(w), mentions("must be the rows"));
  CHECK_THROWS_WITH(graph.update(w, w), mentions("must be a state"));
}

TEST_CASE("a graph past a limit is refused at once") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 1});
  CHECK_THROWS_WITH(graph.parameter("deep", Shape(9, 1)), mentions("may have 8 axes"));
  CHECK_THROWS_WITH(graph.parameter("vast", {1 << 30, 1 << 30}), mentions("2^40"));
  CHECK_THROWS_WITH(graph.parameter("empty", {0}), mentions("at least 1"));
  SECTION("of memory") {
    graph.loss(mean(exp(broadcast_to(x, {kRows, int64_t{1} << 31}))));
    CHECK_THROWS_WITH(Network(graph), mentions("2^30 values for a row"));
  }
  SECTION("of integers") {
    graph.loss(mean(cast(x, Type::integer) + 20'000'001));
    CHECK_THROWS_WITH(Network(graph), mentions("integers reach 16777216"));
  }
  SECTION("of nodes") {
    const auto grow = [&] {
      for (Tensor y = x;;) y = stop_gradient(y);
    };
    CHECK_THROWS_WITH(grow(), mentions("200000 operations"));
  }
}

TEST_CASE("a graph prints a line for each operation that it needs") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 3});
  const Tensor y = relu(matmul(x, graph.parameter("w", {3, 2})) * 0.5);
  exp(y);
  graph.output(y);
  graph.loss(sum(y) / graph.rows());
  CHECK(graph.to_string() ==
        "input x: [rows, 3]\n"
        "parameter w: [3, 2]\n"
        "%0 = matmul(x, w): [rows, 2]\n"
        "%1 = multiply(%0, 0.5): [rows, 2]\n"
        "%2 = relu(%1): [rows, 2]\n"
        "%3 = sum(%2; 0, 1): [1, 1]\n"
        "%4 = reshape(%3): []\n"
        "%5 = cast($rows): []\n"
        "%6 = divide(%4, %5): []\n"
        "output %2\n"
        "loss %6\n");
}

}  // namespace manyfit::graph
