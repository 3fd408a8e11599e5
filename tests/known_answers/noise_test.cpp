// On few rows of pure noise nothing can be learned, however well some epoch happens to fit the validation rows.
#include "tests/known_answers/cases.hpp"

namespace manyfit::test {
namespace {

Table pure_noise(const std::string& loss, size_t rows, Draws& draws) {
  Table table;
  for (const char* name : {"a", "b", "c"})
    table.add_column(name, column_of(rows, [&](size_t /*row*/) { return draws.normal(); }));
  table.add_column("y", column_of(rows, [&](size_t /*row*/) {
                     return has_classes(loss) ? draws.flip(0.5) : 1 + draws.uniform() + draws.uniform();
                   }));
  return table;
}

}  // namespace

TEST_CASE("the choice of an epoch flatters neither scores nor coverage") {
  const std::string loss = GENERATE(from_range(kLosses));
  const std::string kind = GENERATE(from_range(kValidations));
  CAPTURE(loss, kind);
  Numbers scores;
  Numbers coverages;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Draws draws(seed);
    Table table = pure_noise(loss, 60, draws);
    Options options = small_tuned(loss, 40);
    options.lr = 0.03;  // so that epochs differ, and there is much to choose from
    validate_by(kind, table, options, [&] { return pure_noise(loss, 20, draws); });
    const Ensemble model = train(table, options);
    const Evaluation& reported = model.evaluations().at("valid");
    CHECK_FALSE(reported.used_for_selection);
    scores.push_back((has_classes(loss) ? reported.metrics.auc : reported.metrics.r2).value());
    coverages.push_back(model.evaluate(pure_noise(loss, 300, draws)).metrics.coverage.value());
  }
  CHECK(average(scores) < (has_classes(loss) ? 0.57 : 0));
  CHECK(average(coverages) > 0.86);
}

TEST_CASE("nor does it flatter the trials of a sweep") {
  Draws draws(1);
  Options options = small_tuned("cross-entropy", 40);
  options.folds = 8;
  options.vary = {{"lr", "log:0.01:0.1"}};
  options.trials = 12;
  options.metric = "accuracy";
  Numbers scores;
  for (int table = 0; table < 4; ++table) {
    const Ensemble model = sweep(pure_noise("cross-entropy", 64, draws), options);
    for (const TrialRecord& trial : model.leaderboard().trials) scores.push_back(trial.score.value());
  }
  CHECK(average(scores) == Approx(0.5).margin(0.06));
}

}  // namespace manyfit::test
