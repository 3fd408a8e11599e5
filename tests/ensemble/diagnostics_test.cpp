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

TEST_CASE("the profiles and the lift are means of rates, weighted by exposure") {
  const auto claims = [](uint64_t seed) {
    const std::vector<double> years = random_column(300, seed, 5);
    Table table = make_table(300, seed);
    return table.add_column("years", column_of(300, [&](size_t row) { return 1.5 + years[row]; }));
  };
  Options options = quick();
  options.loss = "gamma";
  options.exposure = "years";
  const Table test = claims(2);
  const Ensemble model = tested_on(test, claims(1), options);
  const Diagnostics& diagnostics = model_of(model).diagnostics.value();
  const auto rate_of = [&](const std::vector<double>& amounts, size_t step) {
    const std::vector<double> years = test.numbers("years");
    return mean_of(column_of(300 / step, [&](size_t i) { return amounts[step * i]; })) /
           mean_of(column_of(300 / step, [&](size_t i) { return years[step * i]; }));
  };
  REQUIRE(diagnostics.profiles.size() == 3);
  const Bin& dark = std::ranges::find(diagnostics.profiles, 2, &Profile::column)->bins.at(0);  // every other row
  CHECK(dark.outcome.observed == Approx(rate_of(test.numbers("y"), 2)));
  CHECK(dark.outcome.claimed == Approx(rate_of(model.predict(test).mean, 2)));

  double rate = 0;
  for (const Bin& group : diagnostics.lift) {
    CHECK(group.outcome.rows == Approx(0.1).margin(0.02));
    rate += group.outcome.rows * group.outcome.observed;
  }
  CHECK(rate == Approx(rate_of(test.numbers("y"), 1)));
}

TEST_CASE("each cut of a gain curve counts the rows from its threshold up") {
  const Table test = make_table(300, 2);
  const Ensemble model = tested_on(test, make_table(200), classifying(quick()));
  const std::vector<double> probabilities = model.predict(test).mean;
  const std::vector<std::string> sides = test.strings("side");
  REQUIRE(model_of(model).diagnostics->gains.size() == 3);
  for (const GainCurve& curve : model_of(model).diagnostics->gains) {
    for (const GainCurve::Cut& cut : curve.cuts) {
      const auto is_taken = [&](size_t row) {
        return static_cast<float>(probabilities[3 * row + curve.output]) >= cut.threshold;
      };
      const auto is_hit = [&](size_t row) { return is_taken(row) && sides[row] == model.classes()[curve.output]; };
      CHECK(cut.rows == Approx(300 * mean_of(column_of(300, is_taken))));
      CHECK(cut.hits == Approx(300 * mean_of(column_of(300, is_hit))));
    }
    CHECK(curve.cuts.back().rows == 300);
  }
}

TEST_CASE("a model without a fingerprint still knows its whole table") {
  Model earlier = model_of(train(make_table(200), quick()));
  earlier.fingerprint = {};
  const Ensemble model = to_ensemble(earlier);
  CHECK(explain(model, make_table(200), {.rows = 10}).trained_on == true);
  CHECK(!explain(model, make_table(200, 2), {.rows = 10}).trained_on.has_value());
}

TEST_CASE("an explanation can be stopped") {
  const Ensemble model = train(make_table(50), quick());
  CHECK_THROWS_WITH(explain(model, make_table(50, 2), {.should_stop = [] { return true; }}), mentions("stopped"));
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
