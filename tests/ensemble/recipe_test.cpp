// The tuned recipe, and the layers that it is made of.
#include "ensemble/tabular/recipe.hpp"

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {

TEST_CASE("a member's own scaling is absorbed by any network") {
  Options options = quick();
  options.recipe = "tuned";
  options.members = 2;
  options.loss = GENERATE("mse", "quantile", "gamma");
  const auto [name, value] =
      GENERATE(std::pair{"norm", "layer"}, std::pair{"block", "residual"}, std::pair{"scale", "robust"});
  options.set(name, value);
  CAPTURE(*options.loss, name);
  const Table table = make_table(60);
  options.row_sets = {{{0, 1, 2, 3, 4, 5, 6, 7}, {20, 21}}, {{10, 11, 12, 13, 14, 15, 16, 17, 18, 19}, {22, 23}}};
  const Prediction together = reloaded(train(table, options)).predict(table, {.per_member = true});

  options.row_sets.erase(options.row_sets.begin());
  options.members = options.first_id = 1;
  const Prediction alone = train(table, options).predict(table);
  for (size_t row = 0; row < 60; ++row) CHECK(together.per_member[60 + row] == Approx(alone.mean[row]).epsilon(1e-3));
}

TEST_CASE("embeddings learn a column of many categories, and a new category gets a middling answer") {
  constexpr size_t kRows = 1500;
  const std::vector<double> effects = random_column(150, 1, 0);
  std::vector<std::string> towns(kRows);
  for (size_t row = 0; row < kRows; ++row) towns[row] = "t" + std::to_string(row % 150);
  Table table;
  table.add_column("town", towns).add_column("y", column_of(kRows, [&](size_t row) { return effects[row % 150]; }));
  const Ensemble model =
      reloaded(train(table, {.target = {"y"}, .members = 2, .hidden = {16}, .epochs = 40, .devices = "cpu"}));
  CHECK(model.evaluations().at("valid").metrics.r2.value() > 0.95);

  Table unseen;
  Listener listener;
  CHECK(std::abs(model
                     .predict(unseen.add_column("town", std::vector<std::string>{"new"}),
                              {.notify = listener.callbacks.notify})
                     .mean[0]) < 0.5);
  CHECK_THAT(listener.heard, mentions("unseen category"));
}

TEST_CASE("smooth clipping bounds what an outlier can do") {
  Options options = quick();
  options.recipe = "tuned";
  const Ensemble model = train(make_table(100), options);
  Table far;
  far.add_column("a", std::vector{1e4, 1e30})
      .add_column("b", std::vector{0.0, 0.0})
      .add_column("shade", std::vector<std::string>{"dark", "dark"});
  const Prediction prediction = model.predict(far);
  CHECK(prediction.mean[1] == Approx(prediction.mean[0]).epsilon(1e-4));
}

TEST_CASE("the tuned recipe holds rows out at every size, and gives way to any flag") {
  for (size_t rows = 100; rows <= 10'000'000; rows *= 10) {
    const Options options = with_recipe({}, {.rows = rows, .numbers = 10});
    CHECK(options.folds.has_value() != options.valid.fraction.has_value());
    CHECK(options.patience[0] == options.epochs[0]);
    CHECK(static_cast<size_t>(options.epochs[0]) * rows / options.batch_size[0] >= 200);
  }
  const Options given = with_recipe({.periodic = 0, .valid = 0.3}, {.rows = 1000});
  CHECK(given.periodic[0] == 0);
  CHECK_FALSE(given.folds);
  CHECK(with_recipe({.valid = 0}, {1000, 1, Task::classification}).label_smoothing == 0);
}

}  // namespace manyfit::test
