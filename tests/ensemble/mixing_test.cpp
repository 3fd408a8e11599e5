// When the tuned recipe mixes trials, and how such a run meets time budgets, checkpoints and earlier models.
#include "ensemble/tabular/features/encoding/warp.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Options all_left() { return {.target = {"y"}, .ignore = {"side"}, .folds = 2, .devices = "cpu"}; }

size_t trials_of(const Ensemble& model) { return model.leaderboard().trials.size(); }

}  // namespace

TEST_CASE("a count, an id or a setting of the members keeps them alike, and keeps them all") {
  const auto [name, value] = GENERATE(table<const char*, const char*>({{"members", "2"},
                                                                       {"first_id", "0"},
                                                                       {"first_id", "2"},
                                                                       {"lr", "0.008"},
                                                                       {"no_shuffle", "true"},
                                                                       {"recipe", "plain"}}));
  CAPTURE(name);
  Options options = all_left();
  options.set(name, value);
  const Ensemble model = train(make_table(40), options);
  REQUIRE(model.members() == 2);
  CHECK(trials_of(model) == 0);
  CHECK(model.member(0).settings == model.member(1).settings);
  CHECK(model.member(0).share == 0.5);
  CHECK(model.options().scale != "ranked");
}

TEST_CASE("a mix is the same on any threads and devices, and after any stops") {
  const Table table = make_table(60);
  const Ensemble model = train(table, all_left());
  REQUIRE(trials_of(model) == 9);
  const std::vector<double> predicted = model.predict(table).mean;

  Options elsewhere = all_left();
  elsewhere.devices = "cpu:0,cpu:1";
  CHECK(train(table, elsewhere).predict(table).mean == predicted);
  CHECK(in_pieces(train, table, all_left(), 3).predict(table).mean == predicted);

  Options winner = all_left();
  const std::vector<std::string>& words = model.leaderboard().winner_arguments;
  for (size_t i = 0; i < words.size(); i += 2) winner.set(words[i].substr(2), words[i + 1]);
  CHECK(weights_of(train(table, winner), winner.first_id) == weights_of(model, winner.first_id));

  const TemporaryFile file("mix.safetensors");
  model.save(file.path);
  Options again = all_left();
  again.init = file.path;
  again.epochs = 0;
  CHECK_THAT(train(table, again).predict(table).mean, Catch::Matchers::Approx(predicted).epsilon(1e-5));
  CHECK_THROWS_WITH(merge({model, model}), mentions("selected") && mentions("members"));
}

TEST_CASE("members that differ only in their frequency each start with their own") {
  Options options = quick();
  options.periodic = 3;
  options.frequency = {1, 30};
  const Table table = make_table(40);
  const Ensemble both = train(table, options);
  CHECK(weights_of(both, 1) == trained_alone(table, options, 1));
  options.frequency = 1;
  CHECK(weights_of(both, 1) != trained_alone(table, options, 1));
}

TEST_CASE("progress never goes back, though trials come in stages") {
  std::vector<double> done;
  train(make_table(60), all_left(), {.progress = [&](const Progress& now) { done.push_back(now.done); }});
  CHECK(std::ranges::is_sorted(done));
  CHECK(done.back() == 1);
}

TEST_CASE("a time budget buys more trials, or more members where they must be alike") {
  const Table table = make_table(60);
  Options options = all_left();
  options.time_budget = 1e-6;
  CHECK(trials_of(train(table, options)) == 6);

  // The caller ends it, so that the machine's speed has no say.
  options.time_budget = 1e6;
  const auto until = [&](size_t members) {
    size_t enrolled = 0;
    return train(table, options,
                 {.progress = [&](const Progress& now) { enrolled = now.members; },
                  .should_stop = [&] { return enrolled > members; }});
  };
  const Ensemble mixed = until(18);
  CHECK(trials_of(mixed) > 9);
  CHECK_FALSE(mixed.evaluations().at("valid").used_for_selection);

  options.epochs = 1;
  options.hidden = {4};
  const Ensemble alike = train(table, options);
  CHECK(alike.members() == 1024);
  CHECK(alike.member(1023).share == Approx(1.0 / 1024));

  options.members = 4;
  CHECK_THROWS_WITH(train(table, options), mentions("time_budget") && mentions("time_limit"));
  options.vary = {{"lr", "0.1/0.01"}};
  CHECK_THROWS_WITH(sweep(table, options), mentions("time_budget") && mentions("trials"));
}

TEST_CASE("a warp spreads only crowded values, keeps their order, and can be undone") {
  const std::vector<double> even = random_column(500, 1, 0);
  CHECK(Warp::fit(even).empty());
  CHECK(Warp::fit(std::vector<double>(500, 7)).empty());
  CHECK(Warp::fit(column_of(500, [](size_t row) { return row % 50 == 0 ? 1 : 0; })).empty());

  const double unit = GENERATE(1e-30, 1.0, 1e30);
  const Warp warp =
      Warp::fit(column_of(500, [&](size_t row) { return row % 3 == 0 ? 0 : unit * std::exp(6 * even[row]); }));
  REQUIRE(warp.knots.size() > 10);
  CHECK(warp.is_sound());
  double last = -INFINITY;
  for (const double value : {-1e3, 0.0, 1e-3, 0.1, 1.0, 50.0, 1e3, 1e6}) {
    const double warped = warp.apply(unit * value);
    CHECK(warped > std::exchange(last, warped));
    CHECK(warp.invert(warped) / unit == Approx(value).margin(1e-9));
  }
}

}  // namespace manyfit::test
