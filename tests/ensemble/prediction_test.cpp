// An Ensemble keeps engines and matched columns between calls, and that must never show in its answers.
#include <thread>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Ensemble tuned(const Table& table, bool classes) {
  Options options{.target = {"y"}, .ignore = {"side"}, .members = 8, .hidden = {{20, 9}, {33}}, .epochs = 2};
  return train(table, classes ? classifying(options) : options);
}

}  // namespace

TEST_CASE("a row's prediction does not depend on the rows that come with it, or on the threads") {
  const Ensemble model = tuned(make_table(100), GENERATE(false, true));
  const Table table = make_table(2500, 2);
  const Prediction all = model.predict(table, {.per_member = true, .devices = "cpu", .threads = 3});
  CHECK(all.per_member == model.predict(table, {.per_member = true, .devices = "cpu", .threads = 1}).per_member);
  const size_t width = all.outputs.size();
  for (const std::vector<size_t>& rows : {std::vector<size_t>{0}, {2499}, {2048, 7}, {5, 1300, 9, 2047, 300}}) {
    const Prediction some = model.predict(rows_of(table, rows), {.devices = "cpu"});
    for (size_t i = 0; i < rows.size(); ++i) {
      for (size_t k = 0; k < width; ++k) CHECK(some.mean[i * width + k] == all.mean[rows[i] * width + k]);
      CHECK((width > 1 ? some.entropy[i] == all.entropy[rows[i]] : some.std[i] == all.std[rows[i]]));
    }
  }
}

TEST_CASE("threads can predict with one ensemble at once") {
  const Table table = make_table(100);
  const Ensemble model = tuned(table, true);
  std::vector<Table> tables;
  std::vector<std::vector<double>> expected;
  for (size_t rows = 1; rows < 100; rows *= 3) {
    tables.push_back(make_table(rows, rows));
    expected.push_back(reloaded(model).predict(tables.back()).mean);
  }
  std::vector<int> right(tables.size());
  std::vector<std::thread> threads;
  threads.reserve(tables.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    threads.emplace_back([&, i] {
      for (int call = 0; call < 40; ++call) right[i] += model.predict(tables[i]).mean == expected[i] ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == std::vector(tables.size(), 40));
}

TEST_CASE("one call leaves nothing behind for the next") {
  const Table table = make_table(50);
  std::optional<Ensemble> first = train(table, quick());
  const std::vector<double> expected = first->predict(table).mean;
  const Ensemble model = *first;
  first.reset();

  Table swapped;
  swapped.add_column("b", table.numbers("b")).add_column("a", table.numbers("a"));
  CHECK_THROWS_WITH(model.predict(swapped), mentions("lacks the column 'shade'"));
  CHECK(model.predict(table).mean == expected);
  swapped.add_column("shade", table.strings("shade")).add_column("y", expected).add_column("side", expected);
  CHECK(model.predict(swapped).mean == expected);

  CHECK(model.predict(table, {.engine = "stacked"}).mean == reloaded(model).predict(table, {.engine = "stacked"}).mean);
  CHECK_THROWS_WITH(model.predict(table, {.engine = "steam"}), mentions("fused"));
  CHECK(model.predict(table).mean == expected);
}

TEST_CASE("the softmax of a member's logits is its probabilities") {
  Options options = classifying(quick());
  options.temperature = 2;
  options.hidden = {Widths{5}, Widths{4, 3}};
  Table table = make_table(2100);  // more rows than go through at once
  if (GENERATE(false, true)) {
    options.target = {"shade"};
    options.loss = "binary-cross-entropy";
  }
  options.epochs = 1;
  const Ensemble model = train(table, options);
  const Prediction usual = model.predict(table, {.per_member = true});
  const Prediction found = model.predict(table, {.per_member = true, .logits = true});
  CHECK(found.mean == usual.mean);
  std::vector<double> softmax = found.per_member;
  for (size_t first = 0; first < softmax.size(); first += found.outputs.size()) {
    const std::span row(&softmax[first], found.outputs.size());
    double sum = 0;
    for (double& value : row) sum += value = std::exp(value);
    for (double& value : row) value /= sum;
  }
  CHECK_THAT(softmax, Catch::Matchers::Approx(usual.per_member).margin(1e-6));
  CHECK(found.per_member != usual.per_member);
  CHECK_THROWS_WITH(model.predict(table, {.logits = true}), mentions("needs ⟦per_member⟧"));
  CHECK_THROWS_WITH(train(make_table(20), quick()).predict(table, {.per_member = true, .logits = true}),
                    mentions("regression has no logits"));
}

TEST_CASE("on request, a member that diverged keeps its place with NaN") {
  Options options = quick();
  options.members = 3;
  options.optimizer = "sgd";
  options.lr = {0.01, 1e12, 0.01};
  options.folds = 3;
  options.refit = GENERATE(false, true);
  const Table table = make_table(40);
  const Ensemble model = train(table, options);
  const Prediction usual = model.predict(table, {.per_member = true});
  const Prediction all = model.predict(table, {.per_member = true, .all_members = true});
  CHECK(usual.member_ids == std::vector{0, 2});
  CHECK(all.member_ids == std::vector{0, 1, 2});
  CHECK(all.mean == usual.mean);
  for (const auto field : {&Prediction::per_member, &Prediction::per_member_std}) {
    std::vector<double> values = all.*field;
    CHECK(std::all_of(&values[40], &values[80], [](double value) { return std::isnan(value); }));
    values.erase(values.begin() + 40, values.begin() + 80);
    CHECK(values == usual.*field);
  }
  CHECK_THROWS_WITH(model.predict(table, {.all_members = true}), mentions("needs ⟦per_member⟧"));
}

}  // namespace manyfit::test
