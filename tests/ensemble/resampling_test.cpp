#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "ensemble/tabular/prepared_table.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

std::vector<double> numbered(size_t rows, const std::function<size_t(size_t)>& value) {
  std::vector<double> values(rows);
  for (size_t row = 0; row < rows; ++row) values[row] = static_cast<double>(value(row));
  return values;
}

std::set<double> values_at(const std::vector<double>& column, const RowList& rows) {
  std::set<double> values;
  for (const uint32_t row : rows) values.insert(column[row]);
  return values;
}

bool disjoint(const std::set<double>& a, const std::set<double>& b) {
  return std::ranges::none_of(a, [&](double value) { return b.contains(value); });
}

}  // namespace

TEST_CASE("in each repeat every row validates once, and each fold has its share of every class") {
  const Table table = make_table(103);
  const std::vector<std::string> side = table.strings("side");
  Options options = classifying(quick());
  options.members.reset();
  options.folds = 5;
  options.repeats = 2;
  const PreparedTable prepared(table, options, {});
  REQUIRE(prepared.data().splits.size() == 10);
  CHECK(prepared.options().members == 10);
  CHECK(prepared.data().splits[0].valid != prepared.data().splits[5].valid);

  std::vector<int> times(103);
  for (const Split& split : prepared.data().splits) {
    RowList all = split.train;
    all.insert(all.end(), split.valid.begin(), split.valid.end());
    std::ranges::sort(all);
    CHECK(all == row_range(0, 103));
    for (const uint32_t row : split.valid) ++times[row];
    for (const char* label : {"left", "middle", "right"}) {
      const auto here = std::ranges::count_if(split.valid, [&](uint32_t row) { return side[row] == label; });
      CHECK(std::abs(5 * here - std::ranges::count(side, label)) < 5);
    }
  }
  CHECK(times == std::vector<int>(103, 2));
}

TEST_CASE("a group is never on both sides, and is no feature") {
  const std::vector<double> patient = numbered(120, [](size_t row) { return row * row % 37; });
  const Table table = make_table(120).add_column("patient", patient);
  Options options = GENERATE(quick(), classifying(quick()));
  options.group = "patient";
  options.test = 0.2;
  SECTION("folds") { options.folds = 4; }
  SECTION("a fraction") { options.valid = 0.25; }
  const PreparedTable prepared(table, options, {});
  CHECK(prepared.features().columns.back().role == Role::ignored);
  for (const Split& split : prepared.data().splits) {
    CHECK(split.valid.size() == Approx(24).margin(9));
    CHECK(disjoint(values_at(patient, split.train), values_at(patient, split.valid)));
    CHECK(disjoint(values_at(patient, split.train), values_at(patient, prepared.holdout().test)));
  }
}

TEST_CASE("in time order, training comes before validation, and both before the test") {
  const bool by_column = GENERATE(true, false);
  const std::vector<double> day = numbered(90, [&](size_t row) { return by_column ? row * 7 % 30 : row; });
  Options options = quick();
  options.time_order = !by_column;
  if (by_column) options.time_column = "day";
  options.folds = 3;
  options.test = 0.1;
  const PreparedTable prepared(make_table(90).add_column("day", day), options, {});
  size_t before = 0;
  for (const Split& split : prepared.data().splits) {
    CHECK(*values_at(day, split.train).rbegin() < *values_at(day, split.valid).begin());
    CHECK(*values_at(day, split.valid).rbegin() < *values_at(day, prepared.holdout().test).begin());
    CHECK((before == 0 || before == split.train.size()));
    before = split.train.size() + split.valid.size();
  }
  CHECK(before == 81);
}

TEST_CASE("out-of-fold predictions come in the table's order, from the members that validated on each row") {
  const Table clean = make_table(60);
  std::vector<double> y = clean.numbers("y");
  y[7] = NAN;
  Table table;
  table.add_column("a", clean.numbers("a")).add_column("y", y);
  table.add_column("fold", numbered(60, [](size_t row) { return 10 * (row % 3); }));
  Options options = quick();
  options.ignore = {};
  options.members = 6;
  options.fold_column = "fold";
  const Ensemble model = train(table, options);
  const Prediction each = model.predict(table, {.per_member = true});
  const Prediction held_out = model.out_of_fold();

  REQUIRE(held_out.rows == 60);
  CHECK(std::isnan(held_out.mean[7]));
  double squared = 0;
  for (size_t row = 0; row < 60; ++row) {
    if (row == 7) continue;
    const size_t fold = row % 3;
    CHECK(held_out.mean[row] ==
          Approx((each.per_member[fold * 60 + row] + each.per_member[(fold + 3) * 60 + row]) / 2));
    squared += std::pow(held_out.mean[row] - y[row], 2) / 59;
  }
  CHECK(model.evaluations().at("valid").metrics.rmse.value() == Approx(std::sqrt(squared)));
  CHECK(model.member(4).fold == 1);
  CHECK_THROWS_WITH(reloaded(model).out_of_fold(), mentions("does not keep them"));
}

TEST_CASE("a member with rows of its own is the member trained on just those rows, scaling included") {
  const Table table = make_table(80);
  std::vector<size_t> high_a;
  std::vector<size_t> low_a;
  for (size_t row = 0; row < 80; ++row) (table.numbers("a")[row] > 0.2 ? high_a : low_a).push_back(row);
  Options options = quick();
  options.scale = GENERATE("standard", "robust");
  options.members = 2;
  options.row_sets = {{low_a, high_a}, {high_a, low_a}};
  const std::vector<double> both = train(table, options).predict(table, {.per_member = true}).per_member;

  options.row_sets = {};
  options.members = 1;
  options.first_id = 1;
  const std::vector<double> alone = train(rows_of(table, high_a), options).predict(table).mean;
  for (size_t row = 0; row < 80; ++row) CHECK(both[80 + row] == Approx(alone[row]).margin(1e-3));
}

TEST_CASE("no validation row reaches its own member's gradient") {
  const Table table = make_table(40);
  Options options = quick();
  options.scale = "none";
  options.hidden = {3};
  options.epochs = 1;
  SECTION("folds") { options.folds = 4; }
  SECTION("bootstrap") { options.bootstrap = true; }
  SECTION("both") {
    options.folds = 2;
    options.bootstrap = true;
  }
  const Ensemble model = train(table, options);
  const PreparedTable prepared(table, options, {});
  for (uint32_t row = 0; row < 40; ++row) {
    const Ensemble changed = train(with_changed_row(table, row), options);
    for (int id = 0; id < 4; ++id) {
      const auto rows = prepared.data().rows_of(id);
      const bool trains = std::ranges::count(rows->train, row) > 0;
      CHECK((weights_of(changed, id) != weights_of(model, id)) == trains);
      CHECK_FALSE((trains && std::ranges::count(rows->valid, row) > 0));
    }
  }
}

TEST_CASE("an outlier among a member's validation rows does not blur its training rows") {
  const Table table = make_table(60);
  Options options = quick();
  options.folds = 3;
  options.first_id = 1;
  options.members = 1;
  const uint32_t row = PreparedTable(table, options, {}).data().split_of(1).valid.front();
  const Prediction clean = train(table, options).predict(table);
  const Prediction beside_outlier = train(with_changed_row(table, row, 1e12), options).predict(table);
  for (size_t i = 0; i < 60; ++i) CHECK(beside_outlier.mean[i] == Approx(clean.mean[i]).margin(1e-3));
}

TEST_CASE("a bootstrap is one draw for each member, and the 37% that it leaves out give the member's score") {
  const Table table = make_table(1000);
  Options options = quick();
  options.bootstrap = true;
  const Ensemble model = train(table, options);
  const PreparedTable prepared(table, options, {});
  CHECK(prepared.data().rows_of(0)->train != prepared.data().rows_of(1)->train);
  const double unit = model_of(model).features.target(0).scaling.scale;
  for (int id = 0; id < 4; ++id) {
    const auto rows = prepared.data().rows_of(id);
    CHECK(rows->train.size() == 1000);
    CHECK(model.member(id).valid_rows == Approx(368).margin(40));
    const Evaluation out_of_bag = model.evaluate(rows_of(table, {rows->valid.begin(), rows->valid.end()}));
    CHECK(out_of_bag.members.at(id).rmse.value() == Approx(unit * std::sqrt(model.member(id).valid_loss.value())));
  }
  CHECK(model.evaluations().at("valid").rows == Approx(1000 * (1 - std::pow(0.632, 4))).margin(40));
}

TEST_CASE("a class with one row keeps its column in two folds, with a warning") {
  std::vector<std::string> kind(100, "a");
  std::fill(kind.begin() + 50, kind.end(), "b");
  kind.back() = "c";
  Table table;
  table.add_column("x", random_column(100, 1, 0)).add_column("kind", kind);
  Listener listener;
  const Ensemble model = train(table, {.target = {"kind"}, .epochs = 3, .folds = 2}, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("'c' has too few rows (1)"));
  for (const Prediction& prediction : {model.predict(table), model.out_of_fold()}) {
    REQUIRE(prediction.outputs.size() == 3);
    for (size_t row = 0; row < 100; ++row) {
      CHECK(std::reduce(&prediction.mean[3 * row], &prediction.mean[3 * row] + 3) == Approx(1));
    }
  }
}

TEST_CASE("row sets without validation rows are not blamed on the table's size") {
  Options options = quick();
  options.recipe = "tuned";
  options.row_sets = {{{0, 1, 2, 3, 4}}};
  Listener listener;
  train(make_table(100), options, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("row_sets have no validation rows") && !mentions("too small"));
  for (const auto& [name, value] : {std::pair{"refit", "true"}, {"patience", "3"}, {"temperature", "0"}}) {
    Options asking = classifying(options);
    asking.set(name, value);
    CHECK_THROWS_WITH(train(make_table(100), asking), mentions("Give the row_sets validation rows"));
  }
}

TEST_CASE("the halves of the validation rows keep groups and times apart, and share the classes") {
  Split split{{}, row_range(0, 8)};
  const auto first_half = [&](const RowKeys& keys) {
    halve(split, keys);
    CHECK(std::ranges::is_permutation(split.halved, split.valid));
    return RowList(split.halved.begin(), split.halved.begin() + split.first_half);
  };
  CHECK(first_half({.time = {7, 6, 5, 4, 3, 2, 1, 0}}) == RowList{7, 6, 5, 4});
  CHECK(first_half({.group = {0, 1, 0, 1, 2, 3, 2, 3}}) == RowList{1, 3, 5, 7});
  CHECK(first_half({.label = {1, 0, 1, 0, 0, 0, 0, 0}}) == RowList{3, 5, 7, 2});
}

TEST_CASE("ways of dividing rows that cannot work are refused") {
  const auto refuses = [](Options options, const std::string& words) {
    options.target = {"y"};
    CHECK_THROWS_WITH(train(make_table(20), options), mentions(words));
  };
  refuses({.valid = 0.2, .folds = 3}, "⟦folds⟧ and ⟦valid⟧");
  refuses({.folds = 21}, "20 rows cannot make 21 folds");
  refuses({.folds = 3, .group = "shade"}, "2 groups cannot make 3 folds");
  refuses({.folds = 3, .group = "shady"}, "Did you mean 'shade'?");
  refuses({.folds = 3, .time_column = "shade"}, "⟦time_order⟧");
  refuses({.repeats = 2}, "needs ⟦folds⟧");
  refuses({.folds = 20, .repeats = 1000}, "20000 folds, and the limit is 10000");
  refuses({.row_sets = {{{1, 20}}}}, "row 20");
  refuses({.row_sets = {{{1, 2}, {2}}}}, "row 2 both");
  refuses({.group = "y"}, "is a target");
  refuses({.recipe = "plain", .oof = "never.csv"}, "⟦oof⟧ needs");
}

}  // namespace manyfit::test
