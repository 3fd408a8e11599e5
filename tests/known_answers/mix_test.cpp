// With nothing given, the tuned recipe tries several settings and keeps a mix of them.
#include "tests/known_answers/cases.hpp"

namespace manyfit::test {
namespace {

/// Three features of Gaussian noise, and a target made from the first.
Table table_of(size_t rows, Draws& draws, const std::function<double(double)>& target) {
  Table table;
  for (const char* name : {"a", "b", "c"})
    table.add_column(name, column_of(rows, [&](size_t /*row*/) { return draws.normal(); }));
  const Numbers a = table.numbers("a");
  return table.add_column("y", column_of(rows, [&](size_t row) { return target(a[row]); }));
}

Options left_to_recipe() { return {.target = {"y"}, .folds = 2, .devices = "cpu"}; }

}  // namespace

TEST_CASE("the choice of a mix flatters neither scores nor coverage", "[mix]") {
  const std::string kind = GENERATE("classes", "numbers", "one split");
  CAPTURE(kind);
  const bool classes = kind != "numbers";
  Numbers scores;
  Numbers coverages;
  for (uint64_t seed = 0; seed < (kind == "one split" ? 8 : 20); ++seed) {
    Draws draws(seed);
    const auto noise = [&](double /*a*/) { return classes ? draws.flip(0.5) : draws.normal(); };
    Options options = left_to_recipe();
    if (kind == "one split") options = {.target = {"y"}, .valid = 0.7, .devices = "cpu"};
    const Ensemble model = train(table_of(60, draws, noise), options);
    REQUIRE(model.leaderboard().trials.size() > 5);
    const Evaluation& reported = model.evaluations().at("valid");
    CHECK_FALSE(reported.used_for_selection);
    scores.push_back((classes ? reported.metrics.auc : reported.metrics.r2).value());
    coverages.push_back(model.evaluate(table_of(300, draws, noise)).metrics.coverage.value());
  }
  CHECK(average(scores) < (classes ? 0.55 : 0));
  CHECK(average(coverages) > 0.87);
}

TEST_CASE("the rows of one half have no say in the mix that predicts them", "[mix]") {
  Draws draws(1);
  const Table table = table_of(64, draws, [&](double a) { return a + draws.normal(); });
  const auto half_shares_with = [&](double shift) {
    Options options{.target = {"y"}, .time_order = true, .refit = false, .devices = "cpu"};
    Draws same(2);
    size_t row = 0;
    options.valid = table_of(40, same, [&](double a) { return a + same.normal() + (row++ < 20 ? shift * a : 0); });
    const Ensemble model = train(table, options);
    std::array<Numbers, 2> shares;
    for (const MemberState& member : model_of(model).members) {
      for (size_t half = 0; half < 2; ++half) {
        if (member.half_shares && (*member.half_shares)[half] > 0) shares[half].push_back((*member.half_shares)[half]);
      }
    }
    return std::pair(shares, model.out_of_fold().mean);
  };
  const auto [shares, predicted] = half_shares_with(0);
  const auto [other_shares, other_predicted] = half_shares_with(-2);
  CHECK(shares[1] != other_shares[1]);
  CHECK(shares[0] == other_shares[0]);
  CHECK(Numbers(predicted.begin(), predicted.begin() + 20) ==
        Numbers(other_predicted.begin(), other_predicted.begin() + 20));
}

TEST_CASE("long schedules are trained where they pay, and spared where all is noise", "[mix]") {
  Draws draws(1);
  const auto wave = [](double a) { return std::sin(3 * a); };
  const Ensemble clean = train(table_of(400, draws, wave), left_to_recipe());
  const Ensemble noisy = train(table_of(400, draws, [&](double /*a*/) { return draws.normal(); }), left_to_recipe());
  CHECK(clean.members() > noisy.members());
  CHECK(clean.leaderboard().trials.front().epochs_trained > 100);
  CHECK(clean.evaluate(table_of(500, draws, wave)).metrics.r2.value() > 0.95);
  CHECK(noisy.evaluate(table_of(500, draws, [&](double /*a*/) { return draws.normal(); })).metrics.r2.value() > -0.04);
}

TEST_CASE("a mix aims at what its loss aims at", "[mix]") {
  // The target is exponential, so its mean is 1 and its median 0.69.
  const auto [loss, aim] = GENERATE(table<const char*, double>(
      {{"mse", 1}, {"mae", 0.693}, {"gaussian", 1}, {"quantile", 0.693}, {"gamma", 1}, {"tweedie", 1}}));
  CAPTURE(loss);
  Draws draws(3);
  const Table table = table_of(500, draws, [&](double /*a*/) { return draws.exponential(); });
  Options options = left_to_recipe();
  options.loss = loss;
  CHECK(average(train(table, options).predict(table).mean) == Approx(aim).margin(0.12));
}

TEST_CASE("a mix keeps a rare class's rate, and what class weights make of it", "[mix]") {
  Draws draws(4);
  size_t row = 0;
  const Table table = table_of(600, draws, [&](double /*a*/) { return row++ % 20 == 0 ? 1 : 0; });
  const Table fresh = table_of(600, draws, [](double /*a*/) { return 0; });
  const auto rate_with = [&](std::vector<std::string> class_weight) {
    Options options = left_to_recipe();
    options.class_weight = std::move(class_weight);
    const Numbers both = train(table, options).predict(fresh).mean;
    return average(column_of(600, [&](size_t own) { return both[2 * own + 1]; }));
  };
  CHECK(rate_with({}) == Approx(0.05).margin(0.015));
  CHECK(rate_with({"balanced"}) == Approx(0.5).margin(0.12));
}

TEST_CASE("ranks let a network follow a column over many orders of magnitude", "[mix]") {
  Draws draws(5);
  const auto make = [&] {
    const Numbers logarithms = column_of(600, [&](size_t /*row*/) { return 14 * draws.uniform(); });
    return table_with(column_of(600, [&](size_t row) { return std::exp(logarithms[row]); }),
                      column_of(600, [&](size_t row) { return std::sin(logarithms[row]); }));
  };
  const Table known = make();
  const Table fresh = make();
  const auto r2_with = [&](const char* scale) {
    const Options options{
        .target = {"y"}, .scale = scale, .members = 2, .hidden = {32}, .epochs = 60, .devices = "cpu"};
    return reloaded(train(known, options)).evaluate(fresh).metrics.r2.value();
  };
  CHECK(r2_with("ranked") > 0.95);
  CHECK(r2_with("smooth") < 0.8);
}

}  // namespace manyfit::test
