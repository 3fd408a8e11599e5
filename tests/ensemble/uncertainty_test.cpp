#include <numeric>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

/// y has noise that grows with x.
Table fanning(size_t rows, uint64_t seed, double factor = 1, double shift = 0) {
  const std::vector<double> x = random_column(rows, seed, 0);
  const std::vector<double> noise = random_column(rows, seed, 1);
  Table table;
  table.add_column("x", x).add_column(
      "y", column_of(rows, [&](size_t row) { return factor * (x[row] + (1.1 + x[row]) * noise[row]) + shift; }));
  return table;
}

Options with_loss(const char* loss) {
  Options options = quick();
  options.ignore = {};
  options.loss = loss;
  options.epochs = 20;
  return options;
}

}  // namespace

TEST_CASE("the spread is disagreement and noise, and the Gaussian loss learns where the noise is") {
  const Ensemble model = train(fanning(600, 1), with_loss("gaussian"));
  Table ends;
  ends.add_column("x", std::vector{-0.8, 0.8});
  const Prediction prediction = model.predict(ends, {.per_member = true});
  CHECK(prediction.std_noise[0] == Approx(0.3 / std::sqrt(3)).epsilon(0.3));
  CHECK(prediction.std_noise[1] == Approx(1.9 / std::sqrt(3)).epsilon(0.2));
  double variance = 0;
  for (size_t member = 0; member < 4; ++member)
    variance += std::pow(prediction.per_member[2 * member] - prediction.mean[0], 2) / 4;
  CHECK(prediction.std_model[0] == Approx(std::sqrt(variance)));
  CHECK(prediction.std[0] == Approx(std::hypot(prediction.std_model[0], prediction.std_noise[0])));
}

TEST_CASE("a spread grows with the target's unit, and does not shift with it") {
  Options options = with_loss(GENERATE("mse", "gaussian"));
  options.folds = 2;
  options.activation = "tanh";
  const Table rows = fanning(5, 2);
  const Prediction small = train(fanning(100, 1), options).predict(rows, {.interval = 0.8});
  const Prediction large = train(fanning(100, 1, 1000, -1e6), options).predict(rows, {.interval = 0.8});
  for (size_t row = 0; row < 5; ++row) {
    CHECK(large.std[row] == Approx(1000 * small.std[row]).epsilon(1e-3));
    CHECK(large.upper[row] + 1e6 == Approx(1000 * small.upper[row]).margin(2));
  }
}

TEST_CASE("the Gaussian loss stays finite on a constant target") {
  const Table table = fanning(64, 1, 0, 7);
  Options options = with_loss("gaussian");
  options.recipe = GENERATE("plain", "tuned");
  options.members = 2;
  options.epochs = 300;
  const Ensemble model = train(table, options);
  const Prediction prediction = model.predict(table);
  CHECK(prediction.mean[0] == Approx(7).margin(0.1));
  CHECK((prediction.std[0] > 0 && prediction.std[0] < 0.2));
  CHECK(std::isfinite(model.evaluate(table).metrics.nll.value()));
}

TEST_CASE("intervals cover what they promise") {
  Options options = with_loss(GENERATE("mse", "gaussian", "quantile"));
  const bool exact = GENERATE(true, false);
  (exact ? options.calibration : options.valid) = fanning(3000, 2);
  const Ensemble model = reloaded(train(fanning(200, 1), options));
  const Table table = fanning(4000, 3);
  Listener listener;
  const Prediction prediction = model.predict(table, {.interval = 0.8, .notify = listener.callbacks.notify});
  double covered = 0;
  for (size_t row = 0; const double y : table.numbers("y")) {
    covered += y >= prediction.lower[row] && y <= prediction.upper[row] ? 1.0 / 4000 : 0;
    ++row;
  }
  CHECK(covered == Approx(0.8).margin(0.03));
  CHECK(listener.heard.empty() == exact);
  const Evaluation scores = model.evaluate(table, {.interval = 0.8});
  CHECK(scores.metrics.coverage.value() == Approx(covered).margin(1e-3));
  CHECK(scores.exact_coverage == exact);
}

TEST_CASE("an interval reaches as far as the right one of the calibration rows") {
  Options options = with_loss("mse");
  const Table calibration = fanning(19, 2);
  options.calibration = calibration;
  const Ensemble model = train(fanning(50, 1), options);
  const Prediction prediction = model.predict(calibration, {.interval = 0.8});
  int inside = 0;
  for (size_t row = 0; const double y : calibration.numbers("y")) {
    inside += y > prediction.lower[row] - 1e-5 && y < prediction.upper[row] + 1e-5 ? 1 : 0;
    ++row;
  }
  CHECK(inside == 16);  // (19 + 1) 0.8
  CHECK_THROWS_WITH(model.predict(calibration, {.interval = 0.99}), mentions("needs 99 held-out rows"));
}

TEST_CASE("calibration rows change nothing else, and without held-out rows there are no intervals") {
  Options options = with_loss("mse");
  const Ensemble without = train(fanning(50, 1), options);
  options.calibration = fanning(30, 2);
  CHECK(train(fanning(50, 1), options).predict(fanning(9, 3)).std == without.predict(fanning(9, 3)).std);
  CHECK_THROWS_WITH(without.predict(fanning(9, 3), {.interval = 0.9}),
                    mentions("held out") && mentions("⟦calibration⟧"));
  CHECK_FALSE(without.evaluate(fanning(9, 3)).metrics.coverage);
}

TEST_CASE("the continuous ranked probability score is the integral that defines it") {
  const Table table = fanning(1, 2);
  const Ensemble model = train(fanning(50, 1), with_loss("mse"));
  const Prediction prediction = model.predict(table);
  const double y = table.numbers("y")[0];
  double integral = 0;
  for (int step = -100'000; step < 100'000; ++step) {
    const double at = y + (step + 0.5) * 1e-4;
    const double below = std::erfc((prediction.mean[0] - at) / prediction.std[0] / std::sqrt(2)) / 2;
    integral += std::pow(below - (step >= 0 ? 1 : 0), 2) * 1e-4;
  }
  CHECK(model.evaluate(table).metrics.crps.value() == Approx(integral).epsilon(1e-4));
}

TEST_CASE("classes have entropy, mutual information and sets") {
  Options options = classifying(quick());
  options.calibration = make_table(2000, 2, 1);
  const Ensemble model = train(make_table(100, 1, 1), options);
  const Table table = make_table(3000, 3, 1);
  const Prediction prediction = model.predict(table, {.interval = 0.95, .per_member = true});
  const auto entropy_at = [](const double* p) {
    return -p[0] * std::log(p[0]) - p[1] * std::log(p[1]) - p[2] * std::log(p[2]);
  };
  double of_members = 0;
  for (size_t member = 0; member < 4; ++member) of_members += entropy_at(&prediction.per_member[member * 9000]) / 4;
  CHECK(prediction.entropy[0] == Approx(entropy_at(prediction.mean.data())));
  CHECK(prediction.mutual_information[0] == Approx(prediction.entropy[0] - of_members).margin(1e-6));

  const Metrics scores = model.evaluate(table, {.interval = 0.95}).metrics;
  CHECK(scores.coverage.value() == Approx(0.95).margin(0.02));
  CHECK(scores.set_size.value() ==
        Approx(std::accumulate(prediction.in_set.begin(), prediction.in_set.end(), 0.0) / 3000));
}

TEST_CASE("the fitted temperature is the best one for the validation rows") {
  Options options = classifying(quick());
  options.label_smoothing = 0.4;
  options.valid = 0.5;
  const Table table = make_table(1000, 1, 0.5);
  const auto loss_at = [&](double temperature) {
    options.temperature = temperature;
    return train(table, options).evaluations().at("valid").metrics.log_loss.value();
  };
  const double fitted = loss_at(0);
  const double temperature = reloaded(train(table, options)).temperature();
  CHECK(temperature < 0.7);
  CHECK(fitted < loss_at(temperature * 1.3));
  CHECK(fitted < loss_at(temperature / 1.3));
}

}  // namespace manyfit::test
