// Networks that are given as text: their inputs, their scaling, and all that a run does with members.
#include <fmt/ranges.h>

#include "lib/core/vectors.hpp"
#include "lib/graph/node.hpp"
#include "lib/io/table/table_data.hpp"
#include "lib/math/statistics.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

constexpr const char* kConvolutional = "conv(3,3) batchnorm relu maxpool(2)";
constexpr const char* kRecurrent = "gru(4) last";
constexpr const char* kTokens = "embed(5,3) mean";

using Change = std::function<double(size_t row, size_t column, double value)>;

/// Twelve columns of the numbers 0 to 4, to be arranged as 2,6, and a target y that depends on them.
Table make_series(size_t rows, const Change& change = {}) {
  Table table;
  std::vector<double> y(rows, 100);
  for (uint32_t column = 0; column < 12; ++column) {
    std::vector<double> values = random_column(rows, 1, column);
    for (size_t row = 0; row < rows; ++row) {
      values[row] = std::round(2 + 2 * values[row]);
      y[row] += column < 6 ? values[row] : -values[row] / 2;
      if (change) values[row] = change(row, column, values[row]);
    }
    table.add_column("x" + std::to_string(column), values);
  }
  return table.add_column("y", y);
}

Table with_cell(size_t rows, size_t row, size_t column, double value) {
  return make_series(rows, [=](size_t r, size_t c, double own) { return r == row && c == column ? value : own; });
}

Options with_network(const std::string& network) {
  Options options{.target = {"y"}, .members = 2, .network = network, .epochs = 4, .folds = 2, .devices = "cpu"};
  if (network != kTokens) options.input_shape = {2, 6};
  return options;
}

std::vector<float> values_of(const Ensemble& ensemble, int id, const std::string& name) {
  const Model& model = model_of(ensemble);
  for (const Network::Place& place : model.networks[model.members[id].network].places()) {
    const auto first = weights_of(ensemble, id).begin() + static_cast<ptrdiff_t>(place.offset);
    if (place.variable->name == name) return {first, first + static_cast<ptrdiff_t>(place.size)};
  }
  return {};
}

auto close_to(const std::vector<double>& values, double margin) {
  return Catch::Matchers::Approx(values).margin(margin);
}

}  // namespace

TEST_CASE("a member of any network does not know its neighbours, and is saved whole") {
  const Table table = make_series(70);
  Options options =
      with_network(GENERATE(as<std::string>{}, kConvolutional, kRecurrent, kTokens, "transformer(2,4) mean"));
  options.average = GENERATE(0.0, 0.9);
  const Ensemble model = train(table, options);
  CHECK(weights_of(model, 1) == trained_alone(table, options, 1));
  const Ensemble opened = reloaded(model);
  CHECK(opened.predict(table).mean == model.predict(table).mean);
  CHECK(opened.to_json() == model.to_json());
  Options again = model.options();
  again.devices = "cpu";
  CHECK(weights_of(train(table, again), 1) == weights_of(model, 1));
  CHECK_FALSE(model.member(0).settings.contains("hidden"));
}

TEST_CASE("the saved members predict as they were validated, whatever each fold's scaling") {
  const Table table =
      make_series(80, [](size_t /*row*/, size_t column, double value) { return 30 * value + (column < 6 ? 0 : 500); });
  Options options =
      with_network(GENERATE(as<std::string>{}, kConvolutional, kRecurrent, "dense(4) relu", "layernorm dense(4)"));
  if (options.network[0].find("dense") != std::string::npos && GENERATE(false, true)) options.input_shape = {};
  options.scale = GENERATE(as<std::string>{}, "standard", "smooth", "none");
  options.recipe = "plain";
  options.average = 0.5;
  options.folds.reset();
  options.row_sets = {{indices(40), indices(40, 40)}, {indices(40, 40), indices(40)}};
  const Ensemble model = train(table, options);
  const std::vector<double> y = table.numbers("y");
  const std::vector<double> predicted = model.predict(table, {.per_member = true}).per_member;
  for (size_t member = 0; member < 2; ++member) {
    Mean centre;
    Mean variance;
    Mean error;
    for (const size_t row : options.row_sets[member].train) centre.add(y[row]);
    for (const size_t row : options.row_sets[member].train) variance.add(square(y[row] - *centre.value()));
    for (const size_t row : options.row_sets[member].valid) error.add(square(predicted[member * 80 + row] - y[row]));
    const double unit = options.scale == "none" ? 1 : *variance.value();
    CHECK(*error.value() / unit == Approx(*model.member(member).valid_loss).epsilon(1e-3));
  }
}

TEST_CASE("scaling is by channel, from a member's own training rows") {
  const auto scale_of = [](const Table& table, const char* network) {
    Options options = with_network(network);
    options.folds.reset();
    options.row_sets = {{indices(30), indices(10, 30)}, {indices(30, 10), indices(10)}};
    return values_of(train(table, options), 0, "scaling.inputs.scale");
  };
  const std::vector<float> first = scale_of(make_series(40), kConvolutional);
  CHECK(first.size() == 2);
  CHECK(scale_of(make_series(40), kRecurrent).size() == 6);
  CHECK(scale_of(make_series(40), kTokens).empty());
  CHECK(scale_of(with_cell(40, 35, 0, 50), kConvolutional) == first);
  const std::vector<float> changed = scale_of(with_cell(40, 5, 0, 50), kConvolutional);
  CHECK(changed[0] < first[0] / 2);
  CHECK(changed[1] == first[1]);
}

TEST_CASE("the units of a channel do not matter, however far from zero") {
  const auto [factor, offset] = GENERATE(std::pair(1000.0, 0.0), std::pair(1e-30, 0.0), std::pair(1.0, 1e12));
  const Table usual = make_series(60);
  const Table other = make_series(60, [factor = factor, offset = offset](size_t /*row*/, size_t column, double value) {
    return column < 6 ? value : value * factor + offset;
  });
  const Options options = with_network("conv(3,3) tanh");
  CHECK_THAT(train(other, options).predict(other).mean, close_to(train(usual, options).predict(usual).mean, 0.01));
}

TEST_CASE("a pixel that was always blank stays in the image, and counts in new ones") {
  const auto blank = [](size_t /*row*/, size_t column, double value) { return column == 3 ? 0 : 60 * value; };
  Listener listener;
  const Table table = make_series(60, blank);
  const Ensemble model = train(table, with_network(kConvolutional), listener.callbacks);
  const Table inked = make_series(60, [](size_t /*row*/, size_t /*column*/, double value) { return 60 * value; });
  CHECK(model.predict(inked, {.notify = listener.callbacks.notify}).mean != model.predict(table).mean);
  CHECK(listener.heard.empty());
}

TEST_CASE("gaps and absurd cells in a network's input get one warning each") {
  const Table table = make_series(200, [](size_t row, size_t column, double value) {
    return row == 3 ? -99999 : row == 7 || column == 11 ? NAN : value;
  });
  Listener listener;
  const Ensemble model = train(table, with_network(kConvolutional), listener.callbacks);
  CHECK_THAT(listener.heard, mentions("lacks 210 values") && mentions("-99999"));
  CHECK(std::ranges::count(listener.heard, '\n') == 2);
  CHECK(values_of(model, 0, "scaling.inputs.scale")[0] > 0.3);
  CHECK(std::isfinite(reloaded(model).predict(table).mean[7]));
}

TEST_CASE("columns that do not make the input's shape are refused") {
  Options options = with_network(kConvolutional);
  Table table = make_series(40);
  table.add_column("id", column_of(40, [](size_t row) { return row; }));
  CHECK(train(table, options).columns().back().role == "ignored");
  table.add_column("shade", std::vector<std::string>(40, "dark"));
  CHECK_THROWS_WITH(train(table, options),
                    mentions("takes 12 numbers") && mentions("13 columns") && mentions("⟦ignore⟧"));
  options.ignore = {"x0"};
  CHECK_THROWS_WITH(train(table, options), mentions("'dark'") && mentions("only numbers"));
  options.categorical = {"x1"};
  CHECK_THROWS_WITH(train(table, options), mentions("⟦categorical⟧ names 'x1'"));
}

TEST_CASE("an array keeps its axes, and one with others is refused") {
  const auto array = [](std::vector<int64_t> shape) {
    Table table = make_series(40);
    data_of(table).row_shape = std::move(shape);
    return table;
  };
  Options options = with_network(kConvolutional);
  const Ensemble shaped = train(array({2, 6}), options);
  CHECK_THROWS_WITH(train(array({6, 2}), options), mentions("scramble"));
  CHECK_THROWS_WITH(shaped.predict(array({6, 2})), mentions("6,2") && mentions("2,6"));
  CHECK(shaped.predict(array({2, 1, 6})).mean == shaped.predict(make_series(40)).mean);
  options.input_shape = {};
  CHECK(weights_of(train(array({2, 6}), options), 0) == weights_of(shaped, 0));
}

TEST_CASE("token ids are whole and in range, in training and in prediction") {
  const double id = GENERATE(5.0, -1.0, 1.5, NAN);
  const Options options = with_network(kTokens);
  const auto names_the_cell =
      mentions("Row 8 has " + (std::isnan(id) ? "no value" : fmt::format("{}", id)) + " in column 'x2'");
  CHECK_THROWS_WITH(train(with_cell(40, 7, 2, id), options), names_the_cell);
  CHECK_THROWS_WITH(reloaded(train(make_series(40), options)).predict(with_cell(40, 7, 2, id)), names_the_cell);
}

TEST_CASE("a plain table keeps its categories under a network") {
  const Table table = make_table(300);
  Options options{.target = {"y"}, .ignore = {"side"}, .members = 2, .epochs = 30, .folds = 2, .devices = "cpu"};
  options.network = GENERATE(as<std::string>{}, "dense(32) relu", "dense(32) batchnorm relu residual(dense(32) relu)");
  CHECK(train(table, options).evaluate(make_table(200, 2)).metrics.r2 > 0.9);
}

TEST_CASE("settings that a network's text decides are refused beside it") {
  const Table table = make_series(40);
  const auto [name, value] = GENERATE(std::pair("hidden", "8"), std::pair("dropout", "0.1"), std::pair("norm", "layer"),
                                      std::pair("activation", "tanh"), std::pair("category_embedding", "4"));
  Options options = with_network(kRecurrent);
  options.set(name, value);
  CHECK_THROWS_WITH(train(table, options), mentions(fmt::format("⟦{}⟧ does not go with", name)));
  options = with_network(kRecurrent);
  options.vary = {{"width", "8/16"}};
  CHECK_THROWS_WITH(sweep(table, options), mentions("cannot vary"));
  CHECK_THROWS_WITH(train(table, {.target = {"y"}, .input_shape = {2, 6}}), mentions("⟦network⟧"));
}

TEST_CASE("batch normalisation never gets a lone row, or a part of a batch") {
  Options options = with_network("dense(4) batchnorm relu");
  options.input_shape = {};
  options.folds.reset();
  options.valid = 0;
  options.batch_size = GENERATE(1, 2, 16);
  options.no_shuffle = GENERATE(false, true);
  const Table table = make_series(GENERATE(2, 3, 17));
  const Ensemble model = train(table, options);
  CHECK(model.member(0).status == Status::finished);
  CHECK(model.member(0).epochs == 4);
  CHECK(std::isfinite(model.predict(table).mean[0]));
  options.accumulate = 2;
  CHECK_THROWS_WITH(train(table, options), mentions("whole batch") && mentions("⟦accumulate⟧"));
}

TEST_CASE("the rows may be split, unless the network normalises its batches") {
  const Table table = make_series(60);
  Options options = with_network("conv(3,3) layernorm tanh");
  const std::vector<double> whole = train(table, options).predict(table).mean;
  options.devices = "cpu:0,cpu:1";
  options.split = "data";
  CHECK_THAT(train(table, options).predict(table).mean, close_to(whole, 0.01));
  options.network = kConvolutional;
  CHECK_THROWS_WITH(train(table, options), mentions("whole batch") && mentions("⟦split=members⟧"));
}

TEST_CASE("a sweep's trials may read the same columns in different ways") {
  const Table table = make_series(60);
  Options options = with_network(kConvolutional);
  options.network = {};
  options.members = 1;
  options.keep = "all";
  const std::vector<std::string> networks{kConvolutional, kRecurrent, "dense(3) relu"};
  options.vary = {{"network", fmt::format("{}", fmt::join(networks, "/"))}};
  const Ensemble model = sweep(table, options);
  for (int id = 0; id < 6; ++id)
    CHECK(weights_of(model, id) == trained_alone(table, with_network(networks[id / 2]), id));
  CHECK(model_of(reloaded(model)).layers.size() == 3);

  options.input_shape = {};
  options.vary = {{"network", fmt::format("{}/dense(3) relu", kTokens)}};
  CHECK_THAT(fmt::format("{}", fmt::join(sweep(table, options).leaderboard().winner_arguments, " ")),
             mentions("--input-shape 12"));

  Study study(table, with_network(kRecurrent));
  CHECK(study.run({{{"network", "lstm(2) mean"}}})[0].score);
  CHECK_THROWS_WITH(study.run({{{"network", kConvolutional}}}), mentions("not prepared"));
}

TEST_CASE("runs and searches over networks resume to the same model") {
  const Table table = make_series(70);
  Options options = with_network(kConvolutional);
  options.refit = true;
  options.average = 0.8;
  CHECK(bytes_of(in_pieces(train, table, options, 3)) == bytes_of(train(table, options)));

  options.network = {};
  options.members = 1;
  options.vary = {{"network", fmt::format("{}/{}", kConvolutional, kRecurrent)}, {"lr", "0.003/0.03"}};
  options.search = GENERATE(as<std::string>{}, "halving", "pbt");
  options.stages = 2;
  CHECK(bytes_of(in_pieces(sweep, table, options, 3)) == bytes_of(sweep(table, options)));
}

TEST_CASE("a model of such networks can be trained further, and merged") {
  const Table table = make_series(80, [](size_t /*row*/, size_t /*column*/, double value) { return 50 * value; });
  Options options = with_network(GENERATE(as<std::string>{}, kConvolutional, "flatten dense(8) relu"));
  const Ensemble whole = train(table, options);
  const TemporaryFile file("network.safetensors");
  whole.save(file.path);
  Options further{.init = file.path, .epochs = 0, .folds = 2, .devices = "cpu"};
  CHECK(train(table, further).predict(table).mean == whole.predict(table).mean);
  further.epochs = 20;
  CHECK(train(table, further).evaluate(table).metrics.rmse < whole.evaluate(table).metrics.rmse);
  further.network = "conv(4,3)";
  CHECK_THROWS_WITH(train(table, further), mentions("other layers"));

  options.members = 1;
  const Ensemble first = train(table, options);
  options.first_id = 1;
  CHECK(bytes_of(merge({first, train(table, options)}, {.data = table})) == bytes_of(whole));
}

}  // namespace manyfit::test
