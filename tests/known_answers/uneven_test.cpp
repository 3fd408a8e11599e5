// Where a few rows carry the loss: rare classes, heavy weights and heavy tails.
#include "tests/known_answers/cases.hpp"

namespace manyfit::test {
namespace {

const Numbers kRates{0.001, 0.01, 0.05};

/// Three segments in which the last class has exactly those rates, and the other classes share the rest.
Table rare_events(size_t classes) {
  constexpr size_t kRows = 9000;
  const Numbers segment = column_of(kRows, [](size_t row) { return row % 3; });
  return table_with(segment, column_of(kRows, [&](size_t row) {
                      const bool event = row / 3 % std::lround(1 / kRates[row % 3]) == 0;
                      return event ? classes - 1 : row / 3 % (classes - 1);
                    }));
}

/// One row in 50 has half of the weight, and the weighted mean is 50.
Table heavy_rows(double unit = 1) {
  const auto is_heavy = [](size_t row) { return row % 100 >= 98; };
  Table table = table_with(column_of(200, [](size_t row) { return row % 2; }),
                           column_of(200, [&](size_t row) { return is_heavy(row) ? 100 : 0; }));
  table.add_column("w", column_of(200, [&](size_t row) { return unit * (is_heavy(row) ? 49 : 1); }));
  return table;
}

}  // namespace

TEST_CASE("a rare class gets its true rates") {
  const size_t classes = GENERATE(2, 3, 7);
  CAPTURE(classes);
  const Table table = rare_events(classes);
  const Ensemble model = reloaded(train(table, small_tuned("cross-entropy", 40)));
  const Numbers found = model.predict(table_with({0, 1, 2})).mean;
  CHECK(found[classes - 1] == Approx(kRates[0]).margin(0.001));
  CHECK(found[2 * classes - 1] == Approx(kRates[1]).epsilon(0.25));
  CHECK(found[3 * classes - 1] == Approx(kRates[2]).epsilon(0.12));
}

TEST_CASE("smoothing the labels of a rare class gets a warning") {
  Options options = small_tuned("cross-entropy", 1);
  options.label_smoothing = 0.1;
  Listener listener;
  train(rare_events(2), options, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("⟦label_smoothing=0⟧."));
}

TEST_CASE("weights give the weighted mean at any batch size, on any engine and devices") {
  Options options = small_tuned("mse", 100);
  options.weight = "w";
  options.recipe = GENERATE("plain", "tuned");
  options.batch_size = GENERATE(2, 16, 200);
  if (options.recipe == "plain") {
    options.lr = 0.01;
    options.schedule = "cosine";
  }
  SECTION("fused") {}
  SECTION("stacked, in passes") {
    options.members = 2;
    options.engine = "stacked";
    options.accumulate = 2;
  }
  SECTION("with the rows divided") {
    options.members = 2;
    options.devices = "cpu:0,cpu:1,cpu:2";
    options.split = "data";
  }
  CAPTURE(options.recipe, options.batch_size[0]);
  for (const double mean : train(heavy_rows(), options).predict(table_with({0, 1})).mean)
    CHECK(mean == Approx(50).margin(2.5));
}

TEST_CASE("balanced class weights make a class of 1% as likely as the other") {
  const Table table = table_with(Numbers(2000, 1), column_of(2000, [](size_t row) { return row % 100 == 0; }));
  Options options = small_tuned(GENERATE("cross-entropy", "binary-cross-entropy"), 20);
  options.recipe = GENERATE("plain", "tuned");
  options.class_weight = {"balanced"};
  CHECK(train(table, options).predict(table).mean[1] == Approx(0.5).margin(0.03));
}

TEST_CASE("the weights' scale does not matter") {
  Options options = small_tuned("mse", 10);
  options.weight = "w";
  const Ensemble usual = train(heavy_rows(), options);
  const double unit = GENERATE(1e-100, 1e-40, 1e37, 1e100);
  const Ensemble scaled = reloaded(train(heavy_rows(unit), options));
  CHECK(scaled.predict(table_with({0})).mean[0] == Approx(usual.predict(table_with({0})).mean[0]).epsilon(1e-3));
  const double rmse = usual.evaluate(heavy_rows()).metrics.rmse.value();
  CHECK(usual.evaluate(heavy_rows(unit)).metrics.rmse.value() == Approx(rmse));
  CHECK(scaled.evaluate(heavy_rows()).metrics.rmse.value() == Approx(rmse).epsilon(1e-3));
}

TEST_CASE("in a refit, validation rows without weights count as the usual training row") {
  Table table = table_with(Numbers(80, 1), Numbers(80, 0));
  table.add_column("w", Numbers(80, GENERATE(0.001, 1000.0)));
  Options options = small_tuned("mse", 5);
  options.weight = "w";
  options.valid = table_with(Numbers(20, 1), Numbers(20, 10));
  options.refit = true;
  CHECK(train(table, options).predict(table).mean[0] == Approx(2).epsilon(1e-3));
}

TEST_CASE("a Gaussian loss that misses the total of a skewed amount says so") {
  Draws draws(8);
  const Numbers x = column_of(600, [&](size_t /*row*/) { return draws.normal(); });
  Options options = small_tuned("gaussian", 0);  // initial weights, which predict about zero
  options.scale = "none";
  Listener listener;
  train(table_with(x, column_of(600, [&](size_t /*row*/) { return 10 * std::exp(draws.normal()); })), options,
        listener.callbacks);
  CHECK_THAT(listener.heard, mentions("add up to only") && mentions("⟦loss=gamma⟧"));
}

TEST_CASE("under the tuned recipe, claims add up to their total") {
  constexpr size_t kRows = 4000;
  Draws draws(5);
  const Numbers x = column_of(kRows, [&](size_t /*row*/) { return draws.normal(); });
  const Numbers years = column_of(kRows, [&](size_t /*row*/) { return 0.1 + draws.uniform(); });
  const Numbers claims = column_of(kRows, [&](size_t row) {
    return draws.poisson(0.2 * years[row] * std::exp(x[row] / 2)) * std::exp(7 + 1.5 * draws.normal());
  });
  Table table = table_with(x, claims);
  table.add_column("years", years);
  Options options = small_tuned(GENERATE("poisson", "tweedie"), 10);
  options.exposure = "years";
  const Ensemble model = train(table, options);
  const double balance = average(model.predict(table).mean) / average(claims);
  CHECK(balance == Approx(1).margin(0.01));
  CHECK(model.evaluate(table).metrics.balance.value() == Approx(balance));

  options.recipe = "plain";
  options.epochs = 1;
  const Ensemble unbalanced = train(table, options);
  CHECK(unbalanced.evaluate(table).metrics.balance.value() ==
        Approx(average(unbalanced.predict(table).mean) / average(claims)));
}

TEST_CASE("the spread is as robust as the loss") {
  Draws draws(6);
  const Numbers x = column_of(400, [&](size_t /*row*/) { return draws.normal(); });
  const size_t period = GENERATE(400, 20);
  const Table table = table_with(
      x, column_of(400, [&](size_t row) { return row % period == 7 ? 9999 : x[row] + 0.2 * draws.normal(); }));
  Options options = small_tuned(GENERATE("mae", "huber"), 60);
  options.recipe = GENERATE("plain", "tuned");
  CAPTURE(period, *options.loss, options.recipe);
  CHECK(train(table, options).predict(table_with({0})).std[0] == Approx(0.2).margin(0.06));
}

}  // namespace manyfit::test
