// Each loss learns what it is meant to, on tables whose answers are known.
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

/// One batch of all rows and a rate that dies away, so that a linear model ends at its optimum.
Options converging() {
  return {.target = {"y"},
          .members = 1,
          .recipe = "plain",
          .hidden = {Widths{}},
          .lr = 0.1,
          .schedule = "cosine",
          .batch_size = 1000,
          .epochs = 600,
          .devices = "cpu"};
}

/// With a feature that says nothing.
Table table_of(const std::vector<double>& y) {
  Table table;
  table.add_column("x", std::vector<double>(y.size(), 1)).add_column("y", y);
  return table;
}

}  // namespace

TEST_CASE("without features, each loss finds its own statistic") {
  const Table table = table_of({1, 2, 3, 4, 40});
  const auto [loss, expected] = GENERATE(std::pair{"mse", 10.0}, std::pair{"mae", 3.0}, std::pair{"gaussian", 10.0},
                                         std::pair{"quantile", 3.0}, std::pair{"poisson", 10.0},
                                         std::pair{"gamma", 10.0}, std::pair{"tweedie", 10.0}, std::pair{"huber", 3.0});
  CAPTURE(loss);
  Options options = converging();
  options.loss = loss;
  if (options.loss == "huber") options.huber_delta = 0.01;
  const Prediction prediction = reloaded(train(table, options)).predict(table);
  CHECK(prediction.mean[0] == Approx(expected).margin(0.05));
  if (options.loss == "gaussian") CHECK(prediction.std[0] == Approx(std::sqrt(226)).epsilon(0.01));
}

TEST_CASE("quantiles are where they should be, and never cross") {
  const Table table = table_of(column_of(101, [](size_t row) { return static_cast<double>(row); }));
  Options options = converging();
  options.quantiles = {0.9, 0.2};
  const Prediction prediction = train(table, options).predict(table);
  REQUIRE(prediction.quantile_levels == std::vector{0.2, 0.5, 0.9});
  for (size_t i = 0; i < 3; ++i)
    CHECK(prediction.quantiles[i] == Approx(100 * prediction.quantile_levels[i]).margin(1));

  options = quick();
  options.quantiles = {0.49, 0.51};
  options.epochs = 0;
  const std::vector<double> untrained = train(make_table(50), options).predict(make_table(50)).quantiles;
  for (size_t i = 0; i < untrained.size(); i += 3) CHECK(std::ranges::is_sorted(std::span(untrained).subspan(i, 3)));
}

TEST_CASE("predictions are proportional to the exposure, on every fold") {
  const std::vector<double> years = column_of(60, [](size_t row) { return 100.0 * static_cast<double>(1 + row % 7); });
  Table table = table_of(column_of(60, [&](size_t row) { return 3 * years[row]; }));
  table.add_column("years", years).add_column("log", column_of(60, [&](size_t row) { return std::log(years[row]); }));
  Options options = converging();
  options.loss = GENERATE("poisson", "gamma", "tweedie");
  options.folds = options.members = 3;
  const bool raw = GENERATE(true, false);
  (raw ? options.exposure : options.offset) = raw ? "years" : "log";
  options.ignore = {raw ? "log" : "years"};
  const Ensemble model = reloaded(train(table, options));
  const Prediction prediction = model.predict(table);
  for (size_t row = 0; row < 7; ++row) CHECK(prediction.mean[row] == Approx(3 * years[row]).epsilon(1e-3));
  CHECK(model.evaluate(table).metrics.deviance.value() < 1e-3);
  CHECK_THROWS_WITH(model.predict(table_of({1})), mentions("lacks the column"));
}

TEST_CASE("a weight counts as repeating the row, in training and in the scores") {
  Table weighed = table_of({1, 5, -1e9});
  weighed.add_column("w", std::vector<double>{3, 1, 0});
  Options options = converging();
  options.weight = "w";
  options.loss = GENERATE("mse", "gamma");
  const Ensemble model = train(weighed, options);
  CHECK(model.predict(table_of({0})).mean[0] == Approx(2).margin(0.01));
  CHECK(model.evaluate(weighed).metrics.rmse.value() ==
        Approx(model.evaluate(table_of({1, 1, 1, 5})).metrics.rmse.value()));
}

TEST_CASE("class weights tilt the probabilities, and leave the scores unweighted") {
  const Table table = table_of({0, 0, 0, 1});
  Options options = converging();
  options.loss = GENERATE("cross-entropy", "binary-cross-entropy");
  options.class_weight = {"balanced"};
  CHECK(train(table, options).predict(table).mean[1] == Approx(0.5).margin(1e-3));
  options.class_weight = {"1=9"};
  const Ensemble model = reloaded(train(table, options));
  CHECK(model.predict(table).mean[1] == Approx(0.75).margin(1e-3));
  CHECK(model.evaluate(table).metrics.accuracy.value() == Approx(0.25));
  options.class_weight = {"2=9"};
  CHECK_THROWS_WITH(train(table, options), mentions("names the class '2'"));
}

TEST_CASE("a missing cell among several targets is masked") {
  Table table = table_of({1, NAN, 3, NAN, 8});
  table.add_column("z", std::vector<double>{NAN, 10, 20, NAN, 60});
  Options options = converging();
  options.target = {"y", "z"};
  const Ensemble model = train(table, options);
  CHECK(model.rows() == 4);
  CHECK(model.predict(table).mean[0] == Approx(4).margin(0.01));
  CHECK(model.predict(table).mean[1] == Approx(30).margin(0.01));
  CHECK(model.evaluate(table).metrics.mae.value() == Approx((8.0 / 3 + 20) / 2).margin(0.01));
}

TEST_CASE("several targets with two values each are labels") {
  Table table = table_of({0, 0, 0, 1});
  table.add_column("ripe", std::vector<std::string>{"yes", "no", "", "yes"});
  Options options = converging();
  options.target = {"y", "ripe"};
  const Ensemble model = reloaded(train(table, options));
  const Prediction prediction = model.predict(table);
  CHECK(model.loss() == "binary-cross-entropy");
  CHECK(prediction.outputs == std::vector<std::string>{"0", "1", "no", "yes"});
  CHECK(prediction.mean[1] == Approx(0.25).margin(1e-3));
  CHECK(prediction.mean[3] == Approx(2.0 / 3).margin(1e-3));
  CHECK(std::vector(prediction.label.begin(), prediction.label.begin() + 2) == std::vector{0, 3});
}

TEST_CASE("a value outside its domain is refused with its row") {
  Table table = table_of({1, 0, -1});
  table.add_column("w", std::vector<double>{1, -2, NAN});
  const auto with = [&](const char* loss, const char* name = "ignore") {
    Options options = converging();
    options.loss = loss;
    options.set(name, "w");
    return train(table, options);
  };
  CHECK_THROWS_WITH(with("poisson"), mentions("Row 3 has -1") && mentions("from 0 up"));
  CHECK_THROWS_WITH(with("gamma"), mentions("Row 2 has 0") && mentions("tweedie"));
  CHECK_THROWS_WITH(with("mse", "weight"), mentions("Row 2 has -2") && mentions("⟦weight⟧"));
  CHECK_THROWS_WITH(with("mse", "offset"), mentions("⟦offset⟧ needs ⟦loss=poisson⟧"));
  CHECK_THROWS_WITH(with("binary-cross-entropy"), mentions("has 3 classes"));
}

}  // namespace manyfit::test
