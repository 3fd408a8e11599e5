// A Stack of a graph, through the public headers, on problems whose answers are known.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <manyfit/manyfit.hpp>

#include "tests/support/catch.hpp"

namespace manyfit::graph {
namespace {

Array ramp(std::vector<size_t> shape, float step) {
  Array array{std::vector<float>(std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies())),
              std::move(shape)};
  for (size_t i = 0; i < array.values.size(); ++i) array.values[i] = step * static_cast<float>(i);
  return array;
}

/// Learns the constant that is best for its data.
Graph constant_fit(const std::function<Tensor(const Tensor& error)>& loss_of) {
  Graph graph;
  graph.loss(loss_of(graph.parameter("level", {}) - graph.input("y", {kRows})));
  return graph;
}

Graph small_network() {
  Graph graph;
  const Tensor y = graph.dense("out", dropout(sin(graph.dense("hidden", graph.input("x", {kRows, 2}), 5))), 1);
  graph.output(y);
  graph.loss(mean(abs(y - graph.input("y", {kRows, 1}))));
  return graph;
}

}  // namespace

TEST_CASE("a loss of one's own finds its own optimum, for each member's own data") {
  const Array y{{1, 2, 3, 4, 90, -5, -5, 0, 1, 7}, {2, 5}};
  const FitOptions options{.epochs = 1500, .schedule = "cosine"};
  const StackOptions two{.members = 2, .lr = 0.2, .devices = "cpu"};
  Stack mean_fit(constant_fit([](const Tensor& error) { return square(error); }), two);
  const FitHistory history = mean_fit.fit({{"y", y}}, options);
  CHECK_THAT(mean_fit.get("level").values, Catch::Matchers::Approx(std::vector{20.0F, -0.4F}).margin(0.01));
  CHECK(history.step.back() == 1500);
  CHECK(history.loss.shape == std::vector<size_t>{2, 100});
  CHECK(history.loss.values.back() == Approx(19.84));  // the variance
  CHECK(mean_fit.evaluate({{"y", y}})[1] == Approx(19.84));

  Stack median_fit(constant_fit([](const Tensor& error) { return sum(abs(error)); }), two);
  median_fit.fit({{"y", y}}, options);
  CHECK_THAT(median_fit.get("level").values, Catch::Matchers::Approx(std::vector{3.0F, 0.0F}).margin(0.01));
}

TEST_CASE("two calls of fit are one, and new data begins an epoch") {
  const Array x = ramp({10, 2}, 0.1F);
  const Array y = ramp({10, 1}, 0.2F);
  const StackOptions options{.members = 3, .dropout = 0.2, .devices = "cpu"};
  Stack once(small_network(), options);
  once.fit({{"x", x}, {"y", y}}, {.steps = 12, .batch_size = 4});
  Stack twice(small_network(), options);
  twice.fit({{"x", x}, {"y", y}}, {.steps = 5, .batch_size = 4});
  twice.evaluate({{"x", x}, {"y", y}});
  CHECK(twice.fit({{"x", x}, {"y", y}}, {.steps = 7, .batch_size = 4}).step.back() == 12);
  CHECK(twice.predict(x).values == once.predict(x).values);

  Graph counting = constant_fit([](const Tensor& error) { return square(error); });
  const Tensor seen = counting.state("seen", {});
  counting.update(seen, seen + sum(square(counting.input("mark", {kRows}))));
  Stack stack(counting, {.devices = "cpu"});
  stack.fit({{"y", ramp({3}, 0)}, {"mark", ramp({3}, 0)}}, {.steps = 2, .batch_size = 1});
  stack.fit({{"y", ramp({7}, 0)}, {"mark", ramp({7}, 1)}}, {.epochs = 1, .batch_size = 2});
  CHECK(stack.get("seen").values[0] == 91);
}

TEST_CASE("a schedule counts each call anew, and leaves the open step its plain rate") {
  Graph graph;
  const Tensor level = graph.parameter("level", {});
  graph.output(graph.input("x", {kRows}) * level);
  graph.loss(-level);
  Stack stack(graph, {.optimizer = "sgd", .lr = 1, .momentum = 0, .devices = "cpu"});
  for (const float expected : {2.5F, 5.0F}) {
    stack.fit({}, {.steps = 4, .warmup = 4});
    CHECK(stack.get("level").values[0] == expected);
  }
  stack.forward(Array{{1}, {1}});
  CHECK(stack.backward(Array{{-1}, {1, 1}}).values[0] == -5);
  stack.step();
  CHECK(stack.get("level").values[0] == 6);
}

TEST_CASE("draws have their distributions, and differ by member, step, place and call") {
  Graph graph;
  graph.loss(sum(graph.parameter("w", {4000}, {.mean = 1, .normal = 2})));
  const Tensor u = graph.uniform({kRows, 50});
  const Tensor v = graph.uniform({kRows, 50});
  const Tensor z = graph.normal({kRows, 50});
  const Tensor last = graph.state("last", {50});
  const Tensor first_row = take(u, 0, 0);
  graph.update(last, first_row);
  const auto moment = [](const Tensor& x) { return reshape(mean(x), {1}); };
  const Tensor moments = graph.state("moments", {9});
  graph.update(moments, moments + concatenate({moment(u), moment(u * u), moment(u * v),
                                               moment(slice(u, 1, 1, 50) * slice(u, 1, 0, 49)),
                                               moment(first_row * last), moment(z), moment(z * z), moment(pow(z, 4)),
                                               moment(dropout(u * 0 + 1, 0.25) > 0)},
                                              0) /
                                      200);
  Stack stack(graph, {.members = 2, .devices = "cpu"});
  const std::vector<float> initial = stack.get("w").values;
  CHECK(std::reduce(initial.begin(), initial.end(), 0.0) / 8000 == Approx(1).margin(0.08));
  CHECK(std::ranges::count_if(initial, [](float x) { return x > 3; }) / 8000.0 == Approx(0.1587).margin(0.015));

  stack.fit({}, {.steps = 200, .batch_size = 100});
  const std::vector<float> found = stack.get("moments").values;
  const std::vector<double> expected{0.5, 1.0 / 3, 0.25, 0.25, 0.25, 0, 1, 3, 0.75};
  const std::vector<double> allowed{0.0012, 0.0012, 0.001, 0.001, 0.012,
                                    0.004,  0.006,  0.04,  0.002};  // four standard errors
  for (size_t i = 0; i < found.size(); ++i) CHECK(found[i] == Approx(expected[i % 9]).margin(allowed[i % 9]));
  CHECK(found[0] != found[9]);
}

TEST_CASE("long sums stay accurate") {
  const auto tenths = [](size_t rows) { return Array{std::vector(rows, 0.1F), {rows, 1}}; };
  Graph pairs;
  const Tensor x = pairs.input("x", {kRows, 1}) * pairs.parameter("w", {}, {.mean = 1});
  pairs.loss(mean(x + transpose(x)));
  Graph rows;
  const Tensor y = rows.input("x", {kRows, 1}) * rows.parameter("w", {}, {.mean = 1});
  rows.loss(mean(y + mean(y, 0)));
  for (const char* engine : {"fused", "stacked"}) {
    const StackOptions options{.devices = "cpu", .engine = engine};
    CHECK(Stack(pairs, options).evaluate({{"x", tenths(1500)}})[0] == Approx(0.2).epsilon(1e-5));
    CHECK(Stack(rows, options).evaluate({{"x", tenths(300'000)}})[0] == Approx(0.2).epsilon(1e-5));
  }
}

TEST_CASE("a member that diverges harms no other") {
  const Array x = ramp({10, 2}, 0.1F);
  const Array y = ramp({10, 1}, 0.2F);
  Stack stack(small_network(), {.members = 2, .devices = "cpu"});
  stack.set("out.bias", Array{{0, NAN}, {2, 1}});
  Stack alone(small_network(), {.devices = "cpu"});
  alone.set("out.bias", Array{{0}, {1, 1}});
  const Array losses = stack.fit({{"x", x}, {"y", y}}, {.steps = 5}).loss;
  CHECK(losses.values[0] == alone.fit({{"x", x}, {"y", y}}, {.steps = 5}).loss.values[0]);
  CHECK(std::isnan(losses.values[1]));
}

TEST_CASE("an output may read several inputs, shared or each member's own") {
  Graph graph;
  const Tensor token = graph.input("token", {kRows}, Type::integer);
  graph.output(take(graph.parameter("table", {3, 2}), token, 0) + graph.input("shift", {kRows, 2}));
  Stack stack(graph, {.members = 2, .devices = "cpu"});
  stack.set("table", ramp({2, 3, 2}, 1));
  const Array found = stack.predict_from({{"token", Array{{2}, {1}}}, {"shift", Array{{10, 20, 30, 40}, {2, 1, 2}}}});
  CHECK(found.shape == std::vector<size_t>{2, 1, 2});
  CHECK(found.values == std::vector<float>{14, 25, 40, 51});
  CHECK_THROWS_WITH(stack.predict_from({{"token", Array{{3}, {1}}}, {"shift", ramp({1, 2}, 1)}}),
                    mentions("'token' leads to the index 3") && mentions("from 0 to 2"));
  CHECK_THROWS_WITH(stack.predict(ramp({1}, 1)), mentions("predict_from"));
  CHECK_THROWS_WITH(stack.fit({}, {.steps = 1}), mentions("needs a loss"));
}

TEST_CASE("a gradient by x * 1 leaves out the other uses of x") {
  Graph graph;
  const Tensor x = graph.input("x", {kRows, 1});
  const Tensor copy = x * 1;
  graph.output(grad(copy * x, copy) + graph.parameter("zero", {}));
  CHECK(Stack(graph, {.members = 1, .devices = "cpu"}).predict(ramp({3, 1}, 1)).values == std::vector<float>{0, 1, 2});
}

TEST_CASE("what does not fit a graph is refused by name") {
  Stack stack(small_network(), {.members = 2, .devices = "cpu"});
  const Array x = ramp({4, 2}, 1);
  CHECK_THROWS_WITH(stack.fit({{"x", x}}, {.steps = 1}), mentions("lacks the array 'y'"));
  CHECK_THROWS_WITH(stack.evaluate({{"x", x}, {"z", x}}), mentions("no use for the array 'z'") && mentions("'x', 'y'"));
  CHECK_THROWS_WITH(
      Stack(constant_fit([](const Tensor& error) { return error > 0; }), {}).fit({{"y", ramp({4}, 1)}}, {.steps = 1}),
      mentions("would learn nothing"));
  CHECK_THROWS_WITH(stack.fit({{"x", x}, {"y", ramp({4}, 1)}}, {.steps = 1}),
                    mentions("'y' must have the shape [B, 1] or [2, B, 1]"));
  CHECK_THROWS_WITH(stack.fit({{"x", x}, {"y", ramp({4, 1, 1}, 1)}}, {.steps = 1}),
                    mentions("'y' must have the shape [B, 1] or [2, B, 1]"));
  CHECK_THROWS_WITH(stack.fit({{"x", x}, {"y", ramp({5, 1}, 1)}}, {.steps = 1}),
                    mentions("'y' has 5 rows, and 'x' has 4"));
  CHECK_THROWS_WITH(stack.fit({{"x", x}, {"y", ramp({4, 1}, 1)}}, {}), mentions("epochs") && mentions("steps"));
  CHECK_THROWS_WITH(stack.fit({{"x", x}, {"y", ramp({4, 1}, 1)}}, {.steps = 1, .batch_size = 0}),
                    mentions("batch_size"));
  CHECK_THROWS_WITH(stack.get("out.wieght"), mentions("Did you mean 'out.weight'"));
  CHECK_THROWS_WITH(stack.weight(0), mentions("get()"));
  CHECK_THROWS_WITH(Stack(small_network(), {.hidden = {3}}), mentions("Leave out"));
  CHECK_THROWS_WITH(Stack(constant_fit([](const Tensor& error) { return error; }), {.dropout = 0.1}),
                    mentions("would change nothing"));
  CHECK_THROWS_WITH(Stack(Graph(), {}), mentions("no result"));

  Graph classes;
  const Tensor logits = classes.dense("layer", classes.input("x", {kRows, 2}), 3);
  classes.loss(cross_entropy(logits, classes.input("label", {kRows}, Type::integer)));
  CHECK_THROWS_WITH(Stack(classes, {}).fit({{"x", x}, {"label", ramp({4}, 1)}}, {.steps = 1}),
                    mentions("'label' leads to the index 3 in row 3") && mentions("from 0 to 2"));
}

}  // namespace manyfit::graph
