// Which rows each member of a stack trains and validates on, and where.
#include <algorithm>

#include "tests/graph/stacks.hpp"

namespace manyfit::test {
namespace {

/// Its level is to reach y, which it records.
graph::Graph level_graph() {
  graph::Graph graph;
  const Tensor y = graph.input("y", {kRows});
  graph.loss(square(graph.parameter("level", {}) - y) / 2);
  graph.record("y", y);
  return graph;
}

/// With these, each step puts the level at the mean of its batch.
StackOptions jumping(int members) {
  return {.members = members, .optimizer = "sgd", .lr = 1, .momentum = 0, .devices = "cpu"};
}

ArrayView ragged(const Array& array, std::vector<size_t> lengths) {
  return {array.values, array.shape, std::move(lengths)};
}

}  // namespace

TEST_CASE("members with rows of any length each go through their own") {
  const Array y{{1, 3, 10, 20, 30, 40, 50, 7}, {8}};
  Stack stack(level_graph(), jumping(3));
  const FitHistory history =
      stack.fit({{"y", ragged(y, {2, 5, 1})}}, {.epochs = 1, .batch_size = 2, .no_shuffle = true});
  CHECK(stack.get("level").values == std::vector<float>{2, 50, 7});
  CHECK(history.step == std::vector<int64_t>{3});
  CHECK(history.values.at("y").values == std::vector<float>{2, 30, 7});
  CHECK(stack.evaluate({{"y", ragged(y, {2, 5, 1})}}) == std::vector<double>{0.5, 300, 0});

  CHECK_THROWS_WITH(stack.fit({{"y", ragged(y, {2, 6})}}, {.epochs = 1}), mentions("'y' has rows for 2 members"));
  CHECK_THROWS_WITH(stack.fit({{"y", ragged(y, {2, 6, 0})}}, {.epochs = 1}), mentions("which member 2 has"));
  CHECK_THROWS_WITH(stack.fit({{"y", ragged(y, {2, 6, 1})}}, {.epochs = 1}), mentions("shape [9], not [8]"));
}

TEST_CASE("members take the row sets in turn, and drop_last leaves out a short batch") {
  const Array y{{1, 2, 4, 8, 16, 32}, {6}};
  FitOptions options{
      .epochs = 1, .batch_size = 2, .no_shuffle = true, .row_sets = {{{0, 1, 5}, {2}}, {{3, 4}, {0, 1}}}};
  Stack stack(level_graph(), jumping(3));
  const FitHistory history = stack.fit({{"y", y}}, options);
  CHECK(stack.get("level").values == std::vector<float>{32, 12, 32});
  CHECK(history.values.at("valid_y").values == std::vector<float>{4, 1.5, 4});
  CHECK(history.values.at("valid_loss").values[0] == 28 * 28 / 2.0);

  options.drop_last = true;
  CHECK(stack.fit({{"y", y}}, options).values.at("y").values == std::vector<float>{1.5, 12, 1.5});
  CHECK(stack.get("level").values == std::vector<float>{1.5, 12, 1.5});

  options.row_sets[1].valid = {6};
  CHECK_THROWS_WITH(stack.fit({{"y", y}}, options), mentions("has the row 6"));
}

TEST_CASE("patience stops each member on its own, and gives it back its best weights") {
  // On its way to 8, the first level is 4, 6, 7, 7.5 and so on, and the second 2, 3.5, 4.625, 5.47, 6.1, 6.58, 6.93.
  StackOptions options = jumping(2);
  options.lr = {0.5, 0.25};
  Stack stack(level_graph(), options);
  const Array y{{8}, {1}};
  const Array valid{{6}, {1}};
  const FitHistory history = stack.fit({{"y", y}}, {.steps = 100, .valid = {{"y", valid}}, .every = 1, .patience = 2});
  CHECK(stack.get("level").values == std::vector<float>{6, 6.1015625});
  CHECK(history.step == std::vector<int64_t>{1, 2, 3, 4, 5, 6, 7});
  const std::vector<float>& losses = history.values.at("valid_loss").values;
  CHECK(std::vector(losses.begin(), losses.begin() + 4) == std::vector<float>{2, 0, 0.5, 1.125});
  CHECK(std::ranges::count_if(losses, [](float loss) { return std::isnan(loss); }) == 3);
  CHECK_THROWS_WITH(stack.fit({{"y", y}}, {.steps = 1, .patience = 1}), mentions("needs validation rows"));
}

TEST_CASE("a member of a stack ends the same alone, to the bit") {
  const Samples all(60);
  const Samples valid(9, 2);
  const std::vector<size_t> lengths{7, 30, 3, 20};
  const FitOptions options{
      .epochs = 12, .batch_size = 5, .schedule = "cosine", .warmup = 1, .valid = valid.arrays(), .patience = 2};
  const Stack start(regression(), unlike_members());
  Stack stack = start.select({0, 1, 2, 3});
  stack.fit({{"x", ragged(all.x, lengths)}, {"y", ragged(all.y, lengths)}}, options);
  for (size_t member = 0, first = 0; member < 4; first += lengths[member++]) {
    CAPTURE(member);
    const size_t rows = lengths[member];
    Stack alone = start.select({member});
    alone.fit(
        {{"x", {{&all.x.values[2 * first], 2 * rows}, {rows, 2}}}, {"y", {{&all.y.values[first], rows}, {rows, 1}}}},
        options);
    CHECK(parameters_of(alone) == parameters_of(stack.select({member})));
  }
}

TEST_CASE("a stopped member with patience shows its best weights, whatever its neighbours average") {
  const Array y{{8}, {1}};
  const Array valid{{4}, {1}};
  StackOptions options = jumping(2);
  options.lr = 0.5;
  options.average = {0, 0.5};
  Stack stack(level_graph(), options);
  stack.fit({{"y", y}}, {.steps = 100, .valid = {{"y", valid}}, .every = 1, .patience = 50}, stop_after(3));
  CHECK(stack.select({0}).get("level").values[0] == 4);
  stack.fit({{"y", y}}, {.steps = 1});
  CHECK(stack.get("level").values[0] == 6);
}

TEST_CASE("devices that divide the members change no bit, and those that divide the rows only round") {
  const auto loss_of = GENERATE(
      as<std::function<Tensor(const Tensor&, const Tensor&)>>(), mean_square,
      [](const Tensor& error, const Tensor& /*gain*/) { return sum(square(error)) / 8; },
      [](const Tensor& error, const Tensor& gain) { return mean(square(error)) + 0.1 * sum(square(gain)); });
  const Samples samples(23);
  const Samples valid(9, 2);
  const FitOptions options{.epochs = 4, .batch_size = 9, .valid = valid.arrays(), .patience = 2};
  Stack one(regression(loss_of), unlike_members());
  const FitHistory expected = one.fit(samples.arrays(), options);

  StackOptions where = unlike_members("cpu:0,cpu:1");
  Stack by_members(regression(loss_of), where);
  CHECK(bits_of(by_members.fit(samples.arrays(), options)) == bits_of(expected));
  CHECK(parameters_of(by_members) == parameters_of(one));

  where.split = "data";
  Stack by_rows(regression(loss_of), where);
  const FitHistory history = by_rows.fit(samples.arrays(), options);
  CHECK_THAT(parameters_of(by_rows), is_near(parameters_of(one)));
  CHECK(history.loss.values[1] == Approx(expected.loss.values[1]));
  for (const auto& [name, series] : expected.values)
    CHECK(history.values.at(name).values[1] == Approx(series.values[1]));
}

TEST_CASE("rows of each member's own can be divided among devices") {
  const Samples all(40);
  const std::vector<size_t> lengths{7, 20, 1, 12};
  const NamedArrays data{{"x", ragged(all.x, lengths)}, {"y", ragged(all.y, lengths)}};
  Stack one(regression(), unlike_members());
  one.fit(data, {.epochs = 2, .batch_size = 6});
  StackOptions where = unlike_members("cpu:0,cpu:1,cpu:2");
  where.split = "data";
  Stack divided(regression(), where);
  divided.fit(data, {.epochs = 2, .batch_size = 6});
  CHECK_THAT(parameters_of(divided), is_near(parameters_of(one)));
}

TEST_CASE("rows that mix are not divided, and the refusal costs the stack nothing") {
  const auto loss_of = GENERATE(
      as<std::function<Tensor(const Tensor&, const Tensor&)>>(),
      [](const Tensor& error, const Tensor& /*gain*/) { return sqrt(mean(square(error))); },
      [](const Tensor& error, const Tensor& /*gain*/) { return square(error - mean(error, 0)); },
      [](const Tensor& error, const Tensor& /*gain*/) { return max(error); },
      [](const Tensor& error, const Tensor& /*gain*/) { return mean(square(error - transpose(error)), 1); });
  Stack stack(regression(loss_of), {.devices = "cpu:0,cpu:1", .split = "data"});
  const std::vector<float> before = parameters_of(stack);
  const Samples samples(8);
  for (const bool resume : {false, true}) {
    CHECK_THROWS_WITH(stack.fit(samples.arrays(), {.epochs = 1, .resume = resume}),
                      mentions("mixes rows") && mentions("⟦split=members⟧"));
  }
  CHECK(parameters_of(stack) == before);
}

TEST_CASE("a few rows with matrices of their own train as they do in the general graph") {
  graph::Graph graph;
  const Tensor points = graph.input("points", {kRows, 6, 2});
  const Tensor mixed =
      sin(matmul(points + 0.1 * graph.normal({kRows, 6, 2}), graph.parameter("w", {2, 3}, {.uniform = 1})));
  const Tensor loss = mean(square(mixed - 0.5), {1, 2});
  graph.output(loss);
  graph.loss(loss);
  graph.record("rows", graph.rows());
  const Array x = noise({7, 6, 2}, 1);
  const int batch_size = GENERATE(1, 3, 4);
  const StackOptions options{.members = 2, .optimizer = "sgd", .lr = 0.1, .devices = "cpu"};
  Stack stack(graph, options);
  const FitHistory history = stack.fit({{"points", x}}, {.epochs = 2, .batch_size = batch_size, .no_shuffle = true});
  const int left = 7 % batch_size;
  CHECK(history.values.at("rows").values[0] == Approx(((7 - left) * batch_size + left * left) / 7.0));

  // The open step always runs the general graph.
  Stack general(graph, options);
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (size_t first = 0, rows = 0; first < 7; first += rows) {
      rows = std::min<size_t>(batch_size, 7 - first);
      general.backward(Array{std::vector(2 * rows, 1.0F / static_cast<float>(rows)), {2, rows}},
                       {{&x.values[12 * first], 12 * rows}, {rows, 6, 2}});
      general.step();
    }
  }
  CHECK_THAT(stack.get("w").values, is_near(general.get("w").values));
}

TEST_CASE("a refusal says that an array is for validation, and an input that the loss does not read is let be") {
  graph::Graph graph;
  const Tensor logits = graph.dense("layer", graph.input("x", {kRows, 2}), 3);
  graph.output(logits + graph.input("shift", {kRows, 3}));
  graph.loss(cross_entropy(logits, graph.input("label", {kRows}, graph::Type::integer)));
  graph.input("unused", {kRows});
  Stack stack(graph, {.devices = "cpu"});
  const Array x = noise({1, 2}, 1);
  const Array shift = noise({1, 3}, 1);
  const Array two{{2}, {1}};
  const Array three{{3}, {1}};
  CHECK(stack.fit({{"x", x}, {"label", two}, {"shift", shift}, {"unused", two}}, {.steps = 3}).step.back() == 3);
  CHECK_THROWS_WITH(stack.fit({{"x", x}, {"label", two}}, {.steps = 1, .valid = {{"x", x}, {"label", three}}}),
                    mentions("'label' in ⟦valid⟧") && mentions("index 3"));
  CHECK_THROWS_WITH(stack.fit({{"x", x}, {"label", two}}, {.steps = 1, .valid = {{"x", shift}, {"label", two}}}),
                    mentions("'x' in ⟦valid⟧"));
}

}  // namespace manyfit::test
