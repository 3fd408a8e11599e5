// The tuned recipe on tables whose true probabilities, means, quantiles and noise are known.
#include "tests/known_answers/cases.hpp"

namespace manyfit::test {
namespace {

constexpr double kNinetieth = 1.2815516;  // of the standard normal

/// The mean at x, which lies between -1 and 1. Under a robust loss the noise is symmetric, so it is the median too.
double true_mean(const std::string& loss, double x) {
  if (has_classes(loss)) return 1 / (1 + std::exp(1 - 2 * x));
  return std::exp(1 + x / 2);
}

double true_noise(const std::string& loss, double x) {
  if (loss == "gaussian" || loss == "quantile") return 0.6 + 0.3 * x;
  if (loss == "poisson") return std::sqrt(true_mean(loss, x));
  if (loss == "gamma") return true_mean(loss, x) / 2;
  return loss == "tweedie" ? std::pow(true_mean(loss, x), 0.75) : 0.5;
}

double draw_target(const std::string& loss, double x, Draws& draws) {
  const double mean = true_mean(loss, x);
  if (has_classes(loss)) return draws.flip(mean);
  if (loss == "poisson") return draws.poisson(mean);
  if (loss != "gamma" && loss != "tweedie") return mean + true_noise(loss, x) * draws.normal();
  const double parts = loss == "gamma" ? 4 : draws.poisson(2 * std::sqrt(mean));
  double sum = 0;
  for (int part = 0; part < parts; ++part) sum += draws.exponential();
  return sum * (loss == "gamma" ? mean / 4 : std::sqrt(mean) / 2);
}

Table generate(const std::string& loss, size_t rows, Draws& draws) {
  const Numbers x = column_of(rows, [&](size_t /*row*/) { return 2 * draws.uniform() - 1; });
  return table_with(x, column_of(rows, [&](size_t row) { return draw_target(loss, x[row], draws); }));
}

}  // namespace

TEST_CASE("predictions, spreads, quantiles and intervals are the true ones") {
  const std::string loss = GENERATE(from_range(kLosses));
  const std::string kind = GENERATE(from_range(kValidations));
  CAPTURE(loss, kind);
  Draws draws(7);
  Table table = generate(loss, 4000, draws);
  Options options = small_tuned(loss, 15);
  validate_by(kind, table, options, [&] { return generate(loss, 1500, draws); });
  const Ensemble model = train(table, options);

  const Numbers places{-0.6, 0, 0.6};
  const Prediction prediction = model.predict(table_with(places));
  for (size_t i = 0; const double x : places) {
    CAPTURE(x);
    const double mean = true_mean(loss, x);
    const double noise = has_classes(loss) ? std::sqrt(mean * (1 - mean)) : true_noise(loss, x);
    CHECK(prediction.mean[has_classes(loss) ? 2 * i + 1 : i] == Approx(mean).margin(0.15 * noise));
    if (!has_classes(loss)) CHECK(prediction.std[i] == Approx(noise).epsilon(0.12));
    if (loss == "quantile") {
      CHECK(prediction.quantiles[3 * i] == Approx(mean - kNinetieth * noise).margin(0.25 * noise));
      CHECK(prediction.quantiles[3 * i + 2] == Approx(mean + kNinetieth * noise).margin(0.25 * noise));
    }
    ++i;
  }

  const Metrics fresh = model.evaluate(generate(loss, 6000, draws)).metrics;
  const Metrics& reported = model.evaluations().at("valid").metrics;
  CHECK(fresh.coverage.value() == Approx(0.9).margin(0.025));
  const auto error = has_classes(loss) ? &Metrics::log_loss : &Metrics::rmse;
  CHECK((reported.*error).value() == Approx((fresh.*error).value()).epsilon(0.08));
  if (!has_classes(loss)) CHECK(fresh.balance.value() == Approx(1).margin(0.04));
}

TEST_CASE("on few rows, overfitted stand-ins do not flatten the ensemble's probabilities") {
  Draws draws(GENERATE(1, 2, 3));
  const auto make = [&](size_t rows) {
    Table table = generate("cross-entropy", rows, draws);
    for (const char* name : {"a", "b", "c"})
      table.add_column(name, column_of(rows, [&](size_t /*row*/) { return draws.normal(); }));
    return table;
  };
  const Table table = make(150);
  const Table fresh = make(3000);
  Options options{.target = {"y"}, .hidden = {32, 32}, .devices = "cpu"};
  const double fitted = train(table, options).evaluate(fresh).metrics.log_loss.value();
  options.temperature = 1;
  CHECK(fitted <= train(table, options).evaluate(fresh).metrics.log_loss.value() + 0.01);

  // Members that choose no epoch all learn the noise, and do need flattening.
  options.temperature.reset();
  options.patience = 0;
  CHECK(train(table, options).temperature() > 2);
}

TEST_CASE("intervals cover tied targets, by every route") {
  std::vector<std::string> kinds = kValidations;
  kinds.emplace_back("calibration");
  const std::string kind = GENERATE_COPY(from_range(kinds));
  const uint64_t seed = GENERATE(1, 2, 3);
  CAPTURE(kind, seed);
  Draws draws(seed);
  const auto make = [&] {
    const Numbers x = column_of(600, [&](size_t /*row*/) { return draws.flip(0.5); });
    return table_with(x, column_of(600, [&](size_t row) { return 3 * x[row] + draws.flip(0.5); }));
  };
  Table table = make();
  Options options = small_tuned("mse", 5);
  validate_by(kind, table, options, make);
  if (kind == "calibration") options.calibration = 0.3;
  const Ensemble model = reloaded(train(table, options));

  // Each of the four kinds of row is a quarter of all, so 90% takes every one.
  const Table all = table_with({0, 0, 1, 1}, {0, 1, 3, 4});
  CHECK(model.evaluate(all).metrics.coverage == 1);
  for (const char* engine : {"fused", "stacked"}) {
    const Prediction prediction = model.predict(all, {.interval = 0.9, .engine = engine});
    for (size_t row = 0; const double y : all.numbers("y")) {
      CHECK(static_cast<float>(prediction.lower[row]) <= y);
      CHECK(static_cast<float>(prediction.upper[row++]) >= y);
    }
  }
}

TEST_CASE("a forecast has seen the latest rows") {
  constexpr size_t kDays = 400;
  Draws draws(3);
  const Numbers day = column_of(kDays, [](size_t row) { return 1.5 * static_cast<double>(row); });
  const Table table = table_with(day, column_of(kDays, [&](size_t row) { return day[row] + 10 * draws.normal(); }));
  Options options = small_tuned("mse", 60);
  options.time_column = "x";
  options.folds = GENERATE(std::optional(5), std::optional<int>());
  Listener listener;
  const Ensemble model = reloaded(train(table, options, listener.callbacks));
  CHECK(model.predict(table_with({day.back()})).mean[0] == Approx(day.back()).margin(40));
  CHECK(model.member(0).refitted);
  CHECK_THAT(listener.heard, !mentions("not what was scored"));

  options.refit = false;
  const Ensemble validated = train(table, options, listener.callbacks);
  CHECK(validated.evaluations().at("valid").metrics.rmse == model.evaluations().at("valid").metrics.rmse);
  if (options.folds) CHECK_THAT(listener.heard, mentions("not what was scored") && mentions("⟦refit⟧"));
}

TEST_CASE("members with groups of their own get a warning, and intervals that hold for their mean") {
  Draws draws(4);
  const Numbers x = column_of(400, [&](size_t /*row*/) { return draws.normal(); });
  const Table table = table_with(
      x, column_of(400, [&](size_t row) { return (row % 2 == 0 ? 1 : -1) * x[row] + 0.03 * draws.normal(); }));
  Options options = small_tuned("mse", 30);
  options.row_sets.resize(2);
  for (size_t row = 0; row < 400; ++row) {
    RowSet& own = options.row_sets[row % 2];
    (row < 300 ? own.train : own.valid).push_back(row);
  }
  Listener listener;
  options.refit = GENERATE(false, true);
  CHECK(train(table, options, listener.callbacks).evaluate(table).metrics.coverage.value() > 0.85);
  CHECK_THAT(listener.heard, mentions("not what was scored"));
}

}  // namespace manyfit::test
