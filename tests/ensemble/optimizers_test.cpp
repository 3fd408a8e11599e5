// RMSprop, Nadam and the moving average, on their way through `train`, searches and files.
#include "ensemble/search/trials.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Options with_new_optimizers() {
  Options options = quick();
  options.optimizer = {"rmsprop", "nadam"};
  options.average = {0, 0, 0.9, 0.5};
  return options;
}

Options averaged_search(const std::optional<std::string>& search) {
  Options options = quick();
  options.optimizer = "nadam";
  options.lr = {};
  options.average = 0.8;
  options.members = 1;
  options.epochs = 9;
  options.valid = 0.3;
  options.search = search;
  return options;
}

}  // namespace

TEST_CASE("RMSprop and Nadam have PyTorch's defaults, member by member and trial by trial") {
  Options options = quick();
  options.lr = {};
  options.optimizer = {"adam", "rmsprop", "nadam"};
  const Table table = make_table(40);
  const Ensemble model = reloaded(train(table, options));
  CHECK(model.options().lr.values() == std::vector{0.001, 0.01, 0.002});
  CHECK(model.options().momentum.values() == std::vector{0.9, 0.0, 0.9});
  CHECK(model.options().beta2.values() == std::vector{0.999, 0.99, 0.999});

  Options varied = options;
  varied.optimizer = {};
  varied.members = 1;
  varied.vary = {{"optimizer", "adam/rmsprop/nadam"}};
  varied.keep = "all";
  const Ensemble swept = sweep(table, varied);
  for (int id = 0; id < 3; ++id) {
    Options alone = options;
    alone.optimizer = options.optimizer[id];
    alone.valid = swept.options().valid;
    alone.folds = swept.options().folds;
    const int first_id = model_of(swept).members.at(id * swept.members() / 3).id;
    CHECK(weights_of(swept, first_id) == trained_alone(table, alone, first_id));
  }
}

TEST_CASE("a resumed sweep leaves each trial its optimizer's defaults") {
  const Table table = make_table(40);
  Options options = averaged_search("grid");
  options.recipe = GENERATE("plain", "tuned");
  options.optimizer = {};
  options.vary = {{"optimizer", "adam/rmsprop/nadam"}};
  options.keep = "all";
  const Ensemble unbroken = sweep(table, options);
  const TemporaryFile checkpoint("optimizers.checkpoint");
  options.checkpoint = checkpoint.path;
  options.resume = true;
  int asked = 0;
  REQUIRE(sweep(table, options, {.should_stop = [&] { return ++asked > 2; }}).member(1).epochs < 9);
  const Ensemble resumed = sweep(table, options);
  for (int id = 0; id < 3; ++id) CHECK(weights_of(resumed, id) == weights_of(unbroken, id));
}

TEST_CASE("the model of a run with an average holds the average of its steps") {
  const Table table = make_table(16);  // one step in each epoch
  Options options = quick();
  options.members = 1;
  std::vector<float> expected;
  for (int epochs = 1; epochs <= 3; ++epochs) {
    options.epochs = epochs;
    const std::vector<float> weights = trained_alone(table, options, 0);
    if (epochs == 1) expected = weights;
    for (size_t i = 0; i < weights.size(); ++i) expected[i] += 0.25F * (weights[i] - expected[i]);
  }
  options.average = 0.75;
  const Ensemble model = reloaded(train(table, options));
  CHECK_THAT(weights_of(model, 0), Catch::Matchers::Approx(expected).margin(1e-6));
  CHECK(model.options().average[0] == 0.75);
}

TEST_CASE("members with these optimizers and averages train as they do alone, and in pieces") {
  const Table table = make_table(60);
  Options options = with_new_optimizers();
  options.folds = 2;
  options.patience = GENERATE(0, 2);
  options.refit = GENERATE(false, true);
  const Ensemble unbroken = train(table, options);

  const TemporaryFile checkpoint("averaged.checkpoint");
  Options resumed = options;
  resumed.checkpoint = checkpoint.path;
  resumed.resume = true;
  for (int piece = 0; piece < 3; ++piece) {
    int asked = 0;
    CHECK(train(table, resumed, {.should_stop = [&] { return ++asked > 2; }}).members() == 4);
  }
  const Ensemble model = train(table, resumed);
  for (int id = 0; id < 4; ++id) {
    CHECK(weights_of(model, id) == weights_of(unbroken, id));
    CHECK(trained_alone(table, options, id) == weights_of(unbroken, id));
  }
  resumed.average = {};
  CHECK_THROWS_WITH(train(table, resumed), mentions("another job") && mentions("average"));
}

TEST_CASE("a member keeps its average through the pauses of halving") {
  const Table table = make_table(60);
  Options options = averaged_search("halving");
  options.vary = {{"lr", "0.003/0.01/0.03"}};
  options.keep = "best";
  const Ensemble swept = sweep(table, options);
  const int id = swept.leaderboard().trials.at(0).first_id;
  Options alone = averaged_search({});
  alone.lr = std::array{0.003, 0.01, 0.03}.at(id);
  CHECK(swept.leaderboard().trials.back().status == Status::pruned);
  CHECK(weights_of(swept, id) == trained_alone(table, alone, id));
}

TEST_CASE("a copy in population-based training goes on with its parent's average") {
  Options options = averaged_search("pbt");
  options.no_shuffle = true;  // so that it has its parent's batches
  Trials trials(make_table(60), options, {});
  const auto both = trials.add({{{"lr", 0.01}}, {{"lr", 0.02}}}, 1);
  trials.train(both, 1.0 / 3);
  trials.inherit(1, 0, {{"lr", 0.01}});
  trials.train(both, 4.0 / 9);
  const std::vector<MemberState>& members = trials.run().model().members;
  REQUIRE(members[0].parked.size() == MemberState::kParked.size());
  CHECK(members[1].parked == members[0].parked);
  CHECK(members[1].weights == members[0].parked.back());
}

}  // namespace manyfit::test
