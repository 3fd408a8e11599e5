// Columns whose range misleads.
#include "tests/known_answers/cases.hpp"

namespace manyfit::test {
namespace {

/// y = 2x, with noise of 0.2. `change` makes the cell of x that the table has.
Table line(size_t rows, uint64_t seed, const std::function<double(size_t, double)>& change = {}) {
  Draws draws(seed);
  const Numbers x = column_of(rows, [&](size_t /*row*/) { return draws.normal(); });
  return table_with(column_of(rows, [&](size_t row) { return change ? change(row, x[row]) : x[row]; }),
                    column_of(rows, [&](size_t row) { return 2 * x[row] + 0.2 * draws.normal(); }));
}

std::string warnings_of(const Table& table) {
  Listener listener;
  train(table, small_tuned("mse", 0), listener.callbacks);
  return listener.heard;
}

}  // namespace

TEST_CASE("absurd cells leave the other rows their scale, and are named") {
  const double mark = GENERATE(-3.4028235e38, 9.96921e36, -9999.0, 1e100);
  const auto [rows, period] = GENERATE(std::pair<size_t, size_t>{400, 400}, std::pair<size_t, size_t>{2000, 4});
  Options options = small_tuned("mse", 60);
  options.recipe = GENERATE("plain", "tuned");
  CAPTURE(mark, rows, options.recipe);
  const auto marked = [&, every = period](size_t row, double x) { return row % every == 3 ? mark : x; };
  Listener listener;
  const Ensemble model = reloaded(train(line(rows, 1, marked), options, listener.callbacks));
  CHECK(model.evaluate(line(500, 2)).metrics.r2.value() > 0.96);
  CHECK_THAT(listener.heard, mentions("column 'x'") && mentions("⟦missing⟧"));
  CHECK(std::abs(model.predict(table_with({mark})).mean[0]) < 30);
}

TEST_CASE("marks may be several, or most of a column") {
  const std::vector<std::function<double(size_t, double)>> ways{
      [](size_t row, double x) { return row == 5        ? -3e38
                                        : row % 10 == 0 ? -9999
                                                        : x; },
      [](size_t row, double x) { return row % 60 == 0   ? -9999
                                        : row % 60 == 1 ? -9998
                                                        : x; },
      [](size_t row, double x) { return row % 10 < 6 ? -9999 : x; }};
  Options options = small_tuned("mse", 30);
  options.recipe = GENERATE("plain", "tuned");
  for (const auto& marked : ways)
    CHECK(train(line(2000, 1, marked), options).evaluate(line(500, 2)).metrics.r2.value() > 0.96);
}

TEST_CASE("an absurd cell is named beside a rare flag, and among the weights") {
  CHECK_THAT(warnings_of(line(400, 1, [](size_t row, double /*x*/) { return row == 9  ? -3.4e38
                                                                            : row < 3 ? 1
                                                                                      : 0; })),
             mentions("-3.4e+38"));
  Table table = line(400, 1);
  table.add_column("w", column_of(400, [](size_t row) { return row == 9 ? 9.96921e36 : 1; }));
  Options options = small_tuned("mse", 0);
  options.weight = "w";
  Listener listener;
  train(table, options, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("9.96921e+36 in column 'w'"));
}

TEST_CASE("heavy tails, sparse columns and rare flags are not absurd") {
  CHECK(warnings_of(line(3000, 1, [](size_t row, double x) { return row % 10 == 0 ? 1 : 1e-17 * x; })).empty());
  CHECK(warnings_of(line(3000, 1, [](size_t /*row*/, double x) { return std::exp(3 * x); })).empty());
  CHECK(warnings_of(line(3000, 1, [](size_t row, double x) { return row % 5 == 0 ? std::exp(9 + x) : 0; })).empty());
  CHECK(warnings_of(line(3000, 1, [](size_t row, double /*x*/) {
          return row == 7 ? 1e-3 : row == 9 ? 50 : 0;
        })).empty());
}

TEST_CASE("a target that no loss can be computed for is refused at once") {
  const Table clean = line(100, 1);
  Numbers y = clean.numbers("y");
  y[4] = 1e25;
  CHECK_THROWS_WITH(train(table_with(clean.numbers("x"), y), small_tuned(GENERATE("gaussian", "mse"), 1'000'000)),
                    mentions("1e+25 in column 'y'") && mentions("⟦missing⟧"));
}

TEST_CASE("a column that is constant, if only up to rounding, changes no prediction") {
  const auto [one, other] =
      GENERATE(std::pair{0.3, 0.1 + 0.2}, std::pair{0.3, double{0.3F}}, std::pair{2020.0, 2020.0});
  Table table = line(200, 1);
  table.add_column("rate", column_of(200, [low = one, high = other](size_t row) { return row % 2 == 0 ? low : high; }));
  Options options = small_tuned("mse", 100);
  options.recipe = GENERATE("plain", "tuned");
  Table asked = table_with({1, 1});
  asked.add_column("rate", Numbers{one, 1.03 * one});
  const Numbers mean = reloaded(train(table, options)).predict(asked).mean;
  CHECK(mean[0] == Approx(2).margin(0.2));
  CHECK(mean[1] == mean[0]);
}

}  // namespace manyfit::test
