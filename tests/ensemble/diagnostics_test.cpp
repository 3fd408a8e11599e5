// The binned record of held-out rows, against the same figures from predictions.
#include <algorithm>
#include <numeric>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

double mean_of(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

Ensemble tested_on(const Table& test, const Table& table, Options options) {
  options.test = test;
  return reloaded(train(table, options));
}

}  // namespace

TEST_CASE("the diagnostics of a regression agree with its predictions") {
  const Table table = make_table(200);
  const Table test = make_table(300, 2);
  const Ensemble model = tested_on(test, table, quick());
  const Diagnostics& diagnostics = model_of(model).diagnostics.value();
  const Metrics& metrics = model.evaluations().at("test").metrics;
  const std::vector<double> y = test.numbers("y");
  const std::vector<double> predicted = model.predict(test).mean;
  CHECK(diagnostics.scored_on == "test");

  const double mean = mean_of(table.numbers("y"));
  CHECK(diagnostics.baseline.mae.value() ==
        Approx(mean_of(column_of(300, [&](size_t row) { return std::abs(y[row] - mean); }))));
  CHECK(diagnostics.target_scores.at(0).r2.value() == Approx(metrics.r2.value()));

  double gap = 0;
  for (const Outcome& level : diagnostics.calibration) gap += std::abs(level.observed - level.claimed) / 19;
  CHECK(gap == Approx(metrics.ece.value()));

  const FitGrid& fit = diagnostics.fits.at(0);
  const double size = (fit.high - fit.low) / FitGrid::kSide;
  double rows = 0;
  for (const FitGrid::Cell& cell : fit.cells) {
    const auto holds = [&](size_t place, double value) {
      return static_cast<size_t>((value - fit.low) / size) == place;
    };
    const auto inside =
        column_of(300, [&](size_t row) { return holds(cell.predicted, predicted[row]) && holds(cell.actual, y[row]); });
    CHECK(cell.rows == Approx(300 * mean_of(inside)));
    rows += cell.rows;
  }
  CHECK(rows == 300);
}

TEST_CASE("the confusion matrix counts each actual class by its predicted one") {
  const Table table = make_table(200);
  const Table test = make_table(300, 2);
  const Ensemble model = tested_on(test, table, classifying(quick()));
  const Diagnostics& diagnostics = model_of(model).diagnostics.value();
  const std::vector<std::string> classes = model.classes();
  const std::vector<std::string> sides = test.strings("side");
  std::vector expected(3, std::vector<double>(3));
  for (size_t row = 0; const int label : model.predict(test).label)
    ++expected[std::ranges::find(classes, sides[row++]) - classes.begin()][label];
  CHECK(diagnostics.confusion.rows == expected);
  CHECK(diagnostics.tallies.at(1).predicted == expected[0][1] + expected[1][1] + expected[2][1]);

  const std::vector<std::string> known = table.strings("side");
  const std::string commonest =
      std::ranges::max(classes, {}, [&](const std::string& own) { return std::ranges::count(known, own); });
  CHECK(diagnostics.baseline.accuracy.value() == Approx(std::ranges::count(sides, commonest) / 300.0));
}

TEST_CASE("the baseline is the best constant for the loss") {
  Table table;
  table.add_column("x", random_column(101, 1, 0));
  table.add_column("years", column_of(101, [](size_t row) { return 1 + row * row; }));
  table.add_column("y", column_of(101, [](size_t row) { return 3 * (1 + row * row); }));
  Options options = quick();
  options.ignore = {};
  const auto baseline = [&] { return model_of(train(table, options)).diagnostics.value().baseline; };

  options.loss = "quantile";
  const std::vector<double> y = table.numbers("y");
  CHECK(baseline().mae.value() ==
        Approx(mean_of(column_of(101, [&](size_t row) { return std::abs(y[row] - y[50]); }))));
  options.loss = "poisson";
  options.exposure = "years";
  CHECK(baseline().r2.value() == Approx(1));
}

}  // namespace manyfit::test
