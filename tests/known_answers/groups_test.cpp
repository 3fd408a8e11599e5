// With `per`, each group must get what it would have got alone.
#include <algorithm>
#include <cmath>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

struct Store {
  std::string name;
  size_t rows;
  double slope = 1;
  double unit = 1;  ///< of x and of y
  double noise = 0.1;
};

/// y = unit * (5 + slope * x / unit + noise * u), where x / unit and u are uniform on (-1, 1). The stores' rows come in
/// turn, and depend only on their own store and the seed.
Table table_of_stores(const std::vector<Store>& stores, uint64_t seed = 1) {
  std::vector<std::string> names;
  std::vector<double> x;
  std::vector<double> y;
  for (size_t row = 0; row < std::ranges::max(stores, {}, &Store::rows).rows; ++row) {
    for (const auto& [name, rows, slope, unit, noise] : stores) {
      if (row >= rows) continue;
      const RandomBlock drawn = Random{seed, static_cast<uint32_t>(rows)}.draw(Purpose::self_check, row);
      names.push_back(name);
      x.push_back(unit * signed_unit(drawn.word[0]));
      y.push_back(unit * (5 + slope * signed_unit(drawn.word[0]) + noise * signed_unit(drawn.word[1])));
    }
  }
  return Table().add_column("store", names).add_column("x", x).add_column("y", y);
}

Options by_store() {
  return {.target = {"y"}, .members = 4, .per = "store", .hidden = {8}, .periodic = 0, .epochs = 30, .devices = "cpu"};
}

}  // namespace

TEST_CASE("groups with opposite slopes, and scales a million apart, are each learned", "[per]") {
  const Ensemble model =
      reloaded(train(table_of_stores({{"large", 400, 1, 1e3}, {"small", 100, -1, 1e-3}}), by_store()));
  const Evaluation scores = model.evaluate(table_of_stores({{"large", 500, 1, 1e3}, {"small", 501, -1, 1e-3}}, 2));
  const double best = 0.1 / std::sqrt(3);
  REQUIRE(scores.groups.size() == 2);
  CHECK(scores.groups[0].metrics.rmse.value() < 1.3 * best * 1e3);
  CHECK(scores.groups[1].metrics.rmse.value() < 1.3 * best * 1e-3);
}

TEST_CASE("each group's intervals cover, where the noise differs a hundredfold", "[per]") {
  Options options = by_store();
  if (GENERATE(false, true)) options.calibration = 0.5;
  const Ensemble model =
      reloaded(train(table_of_stores({{"calm", 800, 0.1, 1, 0.1}, {"wild", 801, 0.1, 1, 10}}), options));
  const Evaluation scores =
      model.evaluate(table_of_stores({{"calm", 3000, 0.1, 1, 0.1}, {"wild", 3001, 0.1, 1, 10}}, 2));
  REQUIRE(scores.groups.size() == 2);
  for (const GroupScores& group : scores.groups) {
    CHECK(group.metrics.coverage.value() == Approx(0.9).margin(0.05));
    CHECK(group.metrics.interval_width.value() == Approx(group.name == "calm" ? 0.18 : 18).epsilon(0.15));
  }
  CHECK(scores.exact_coverage == static_cast<bool>(options.calibration));
}

TEST_CASE("a group predicts to the bit as a model of its rows alone does, whatever the others hold", "[per]") {
  Options options = by_store();
  options.epochs = 4;
  const int way = GENERATE(range(0, 5));
  CAPTURE(way);
  options.time_order = way == 1;
  options.bootstrap = way == 2;
  if (way == 3) options.loss = "gamma";
  if (way == 4) options.network = "dense(4) relu";
  if (way == 4) std::tie(options.hidden, options.periodic) = std::tuple(Options().hidden, Options().periodic);
  options.test = 0.1;
  const Store own{"own", 150};
  const Table fresh = table_of_stores({own}, 2);
  Options alone = options;
  alone.per.reset();
  alone.ignore = {"store"};
  const Prediction expected = train(table_of_stores({own}), alone).predict(fresh, {.interval = 0.8});

  for (const Store& other : {Store{"a neighbour", 700, -3, 1e6}, Store{"the next", 25, 2, 1e-4, 1}}) {
    const Prediction found = reloaded(train(table_of_stores({other, own}), options)).predict(fresh, {.interval = 0.8});
    CHECK(found.mean == expected.mean);
    CHECK(found.std == expected.std);
    CHECK(found.upper == expected.upper);
  }
}

TEST_CASE("a group's size decides whether it validates, and whether it trains", "[per]") {
  Options options = by_store();
  options.epochs = 2;
  Listener listener;
  const std::vector<Store> stores{{"a", 9}, {"b", 10}, {"c", 39}, {"d", 40}, {"e", 9000}};
  const Ensemble model = reloaded(train(table_of_stores(stores), options, listener.callbacks));
  CHECK_THAT(listener.heard, mentions("10 rows in the group 'a'") && mentions("validation in the groups 'b' and 'c'"));
  const std::vector<GroupRecord> groups = model.groups();
  for (size_t i = 0; i < stores.size(); ++i) {
    CHECK(groups[i].rows == stores[i].rows);
    CHECK(groups[i].members == (i == 0 ? 0 : 4));
    CHECK(groups[i].metrics.contains("valid") == (i >= 3));
  }
  CHECK(model.member(0).settings.at("batch_size") < model.member(model.members() - 1).settings.at("batch_size"));
  CHECK(model.evaluations().at("valid").rows_left_out == 9 + 10 + 39);
  CHECK_FALSE(model.evaluations().contains("train"));

  const Prediction prediction = model.predict(table_of_stores({{"a", 1}, {"b", 1}, {"e", 1}, {"new", 1}, {"", 1}}),
                                              {.interval = 0.9, .notify = listener.callbacks.notify});
  for (size_t row = 0; row < prediction.rows; ++row) {
    CHECK(std::isfinite(prediction.mean[row]) == (row == 1 || row == 2));
    CHECK(std::isfinite(prediction.lower[row]) == (row == 2));
  }
  CHECK_THAT(listener.heard, mentions("3 rows: the model has no members for the groups 'a' and 'new'") &&
                                 mentions("no intervals or sets in the group 'b'"));
}

TEST_CASE("groups go on from a checkpoint, and merge, to the model of one run", "[per]") {
  const Table table = table_of_stores({{"a", 5}, {"b", 30}, {"c", 90}, {"d", 200}});
  Options options = by_store();
  options.epochs = 4;
  options.time_order = GENERATE(false, true);
  const Ensemble whole = train(table, options);
  CHECK(bytes_of(in_pieces(train, table, options, 3)) == bytes_of(whole));

  options.members = 2;
  const Ensemble first = train(table, options);
  options.first_id = 2;
  const std::vector parts{train(table, options), first};
  const Table fresh = table_of_stores({{"c", 20}, {"d", 20}}, 2);
  const Prediction expected = whole.predict(fresh, {.interval = 0.8});
  CHECK_THAT(reloaded(merge(parts)).predict(fresh).mean, Catch::Matchers::Approx(expected.mean));
  CHECK_THAT(reloaded(merge(parts, {.data = table})).predict(fresh, {.interval = 0.8}).upper,
             Catch::Matchers::Approx(expected.upper));
}

TEST_CASE("groups that were left to the recipe go on from a checkpoint as they began", "[per]") {
  // One is too small to validate, and one cannot hold out whole shifts, since it has only one.
  Table table = table_of_stores({{"small", 20}, {"steady", 50}, {"usual", 300}});
  std::vector<double> shifts;
  for (const std::string& store : table.strings("store")) shifts.push_back(store == "steady" ? 0 : shifts.size() % 9);
  table.add_column("shift", shifts);
  const TemporaryFile checkpoint("groups.checkpoint");
  const Options bare{.target = {"y"}, .per = "store", .group = "shift", .test = 0.2, .devices = "cpu"};
  Options given = bare;
  for (const auto& [name, value] : {std::pair{"members", "2"}, {"hidden", "4"}, {"periodic", "0"}, {"epochs", "6"}})
    given.set(name, value);
  Listener listener;
  const Ensemble whole = train(table, given, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("no rows are held out"));

  Options resumed = bare;
  given.checkpoint = resumed.checkpoint = checkpoint.path;
  resumed.resume = true;
  int asked = 0;
  train(table, given, {.should_stop = [&] { return ++asked > 2; }});
  CHECK(bytes_of(train(table, resumed)) == bytes_of(whole));
}

TEST_CASE("a group whose members all diverge gets no predictions, and harms no other", "[per]") {
  Options options = by_store();
  options.recipe = "plain";
  options.scale = "none";
  options.optimizer = "sgd";
  Listener listener;
  const std::vector<Store> stores{{"fine", 50}, {"huge", 50, 1, 1e12}};
  const Ensemble model = reloaded(train(table_of_stores(stores), options, listener.callbacks));
  CHECK_THAT(listener.heard, mentions("No member is left in the group 'huge'"));
  const Prediction prediction = model.predict(table_of_stores(stores));
  CHECK(prediction.mean[0] == Approx(5).margin(2));
  CHECK(std::isnan(prediction.mean[1]));
  CHECK_THROWS_WITH(train(table_of_stores({stores[1]}), options), mentions("Every member diverged"));
}

}  // namespace manyfit::test
