#include <algorithm>
#include <set>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {

TEST_CASE("both recipes and both engines learn a number and a class") {
  const Table table = make_table(300);
  const Table fresh = make_table(200, 2);
  Options options{.target = {"y"}, .ignore = {"side"}, .members = 2, .epochs = 30, .devices = "cpu"};
  options.recipe = GENERATE("plain", "tuned");
  options.engine = GENERATE("fused", "stacked");
  const Ensemble regression = train(table, options);
  CHECK(regression.engine() == options.engine);
  CHECK(regression.evaluate(fresh).metrics.r2 > 0.85);
  CHECK(train(table, classifying(options)).evaluate(fresh).metrics.accuracy > 0.8);
}

TEST_CASE("the plain recipe is the textbook network") {
  const Ensemble model = train(make_table(10), {.target = {"y"}, .members = 1, .recipe = "plain"});
  const Settings settings = model.member(0).settings;
  const Settings expected{
      {"hidden", Widths{64, 64}}, {"activation", "relu"}, {"optimizer", "adam"},    {"lr", 1e-3},       {"beta1", 0.9},
      {"beta2", 0.999},           {"epsilon", 1e-8},      {"schedule", "constant"}, {"batch_size", 64}, {"epochs", 100},
      {"dropout", 0.0},           {"weight_decay", 0.0}};
  CHECK(std::ranges::includes(settings, expected));
  CHECK(model.evaluations().count("valid") == 0);
}

TEST_CASE("a setting without effect is named, unless it has the recipe's own value") {
  Listener listener;
  Options options = quick();
  options.momentum = 0.5;
  const Ensemble model = train(make_table(20), options, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("⟦momentum⟧ has no effect without ⟦optimizer=sgd⟧"));
  options = model.options();
  options.optimizer = "sgd";
  Listener second;
  train(make_table(20), options, second.callbacks);
  CHECK_THAT(second.heard, !mentions("no effect"));
}

TEST_CASE("a model refuses a member or target that it lacks, and the name of another format") {
  const Ensemble model = train(make_table(20), quick());
  CHECK_THROWS_AS(model.member(model.members()), InputError);
  CHECK_THROWS_AS(model.classes(1), InputError);
  CHECK_THROWS_WITH(model.save("model.onnx"), mentions("export"));
}

TEST_CASE("the saved file holds each member's best weights") {
  const Table table = make_table(60, 1, 1.0);
  const Table valid = make_table(40, 2, 1.0);
  Options options = quick();
  options.members = 6;
  options.lr = 0.03;
  options.epochs = 100;
  options.valid = valid;
  options.patience = 6;
  const Ensemble model = reloaded(train(table, options));
  const Evaluation scores = model.evaluate(valid);
  const double unit = model_of(model).features.target(0).scaling.scale;

  std::set<int> peaks;
  options.patience = 0;
  for (int id = 0; id < 6; ++id) {
    const MemberRecord member = model.member(id);
    REQUIRE(member.status == Status::stopped);
    CHECK(member.epochs == member.best_epoch.value() + 6);
    CHECK(scores.members.at(id).rmse.value() == Approx(unit * std::sqrt(member.valid_loss.value())));
    options.epochs = *member.best_epoch;
    CHECK(weights_of(model, id) == trained_alone(table, options, id));
    peaks.insert(*member.best_epoch);
  }
  CHECK(peaks.size() > 1);
  // Those weights were chosen on these rows, and the reported score is not of them.
  CHECK(model.evaluations().at("valid").mean_member.rmse > scores.mean_member.rmse);
}

TEST_CASE("a last batch of one row, and a table smaller than a batch, both train") {
  const Table table = make_table(GENERATE(65, 3));
  Options options = quick();
  options.recipe = GENERATE("plain", "tuned");
  options.batch_size = 64;
  options.epochs = 100;
  CHECK(train(table, options).evaluate(table).metrics.r2 > 0.8);
}

TEST_CASE("held-out rows reach neither the gradient nor the scaling") {
  const Table table = make_table(50);
  Options options = quick();
  options.members = 1;
  options.valid = 0.2;
  options.test = 0.2;
  const Ensemble model = train(table, options);
  CHECK(model.evaluations().at("test").rows == 10);
  CHECK(model.evaluations().at("valid").rows == 8);

  size_t without_effect = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    without_effect += weights_of(train(with_changed_row(table, row), options), 0) == weights_of(model, 0) ? 1 : 0;
  }
  CHECK(without_effect == 18);
}

TEST_CASE("several targets are learned together, each in its own units") {
  Table table = make_table(200);
  std::vector<double> z = table.numbers("a");
  for (double& value : z) value = 1e6 - 1000 * value;
  table.add_column("z, in m", z);
  Options options = quick();
  options.set("target", "z, in m,y");
  options.epochs = 40;
  const Prediction prediction = train(table, options).predict(table);
  CHECK(prediction.outputs == std::vector<std::string>{"z, in m", "y"});
  CHECK(prediction.mean[0] == Approx(z[0]).margin(100));
  CHECK(prediction.mean[1] == Approx(table.numbers("y")[0]).margin(3));
  CHECK(prediction.std[0] > 5 * prediction.std[1]);
}

TEST_CASE("a spike of the loss that has passed is no divergence") {
  const Ensemble model = train(make_table(300), {.target = {"y"},
                                                 .ignore = {"side"},
                                                 .recipe = "plain",
                                                 .hidden = {128, 128},
                                                 .lr = 0.2,
                                                 .schedule = "cosine",
                                                 .batch_size = 16,
                                                 .epochs = 1,
                                                 .devices = "cpu"});
  double highest = 0;
  for (size_t i = 0; i < model.members(); ++i) {
    REQUIRE(model.member(i).status == Status::finished);
    highest = std::max(highest, model.member(i).train_loss.value());
  }
  CHECK(highest > 100);
}

TEST_CASE("a request to stop returns the members as far as they came") {
  Options options = quick();
  options.epochs = 1'000'000'000;
  int asked = 0;
  Progress last;
  const Ensemble model =
      train(make_table(50), options,
            {.progress = [&](const Progress& now) { last = now; }, .should_stop = [&] { return ++asked > 2; }});
  CHECK(model.member(0).status == Status::stopped);
  CHECK(model.member(0).share == 0.25);
  CHECK((last.members == 4 && last.members_ended == 0));  // they could be resumed
  CHECK(last.best_loss.value() <= last.median_loss.value());
}

TEST_CASE("a large job that is asked to stop leaves out its scores, and still predicts") {
  Options options = quick();
  options.hidden = {300, 300};
  options.valid = 0.5;
  const Table table = make_table(6000);
  Listener listener;
  listener.callbacks.should_stop = [] { return true; };
  const Ensemble model = reloaded(train(table, options, listener.callbacks));
  CHECK_THAT(listener.heard, mentions("no metrics"));
  CHECK(model.evaluations().empty());
  CHECK(model.predict(make_table(3)).std[0] > 1);
}

TEST_CASE("options that make no sense are refused by name") {
  const auto refusal = [](const char* name, const char* value) -> std::string {
    try {
      Options options = quick();
      options.set(name, value);
      train(make_table(20), options);
    } catch (const InputError& error) {
      return error.what();
    }
    return "accepted";
  };
  CHECK_THAT(refusal("learning_rate", "3"), mentions("Did you mean 'lr'?"));
  CHECK_THAT(refusal("batchsize", "3"), mentions("Did you mean 'batch_size'?"));
  CHECK_THAT(refusal("lr", "-1"), mentions("⟦lr⟧ must be 0 or more"));
  CHECK_THAT(refusal("lr", "nan"), mentions("⟦lr⟧"));
  CHECK_THAT(refusal("lr", "0.1/fast"), mentions("'fast'"));
  CHECK_THAT(refusal("dropout", "1"), mentions("below 1"));
  CHECK_THAT(refusal("hidden", "64,,64"), mentions("⟦hidden⟧"));
  CHECK_THAT(refusal("hidden", "0"), mentions("none for a linear model"));
  CHECK_THAT(refusal("hidden", "1000000,1000000"), mentions("is free"));
  CHECK_THAT(refusal("members", "99999999999"), mentions("too large"));
  CHECK_THAT(refusal("activation", "gleu"), mentions("Did you mean"));
  CHECK_THAT(refusal("patience", "3"), mentions("⟦folds=5⟧"));
  CHECK_THAT(refusal("memory_limit", "1e-9"), mentions("Raise the limit"));
  CHECK_THROWS_AS(train(make_table(20), {.target = {"y"}, .epochs = -1}), InputError);
  CHECK_THROWS_WITH(train(make_table(20), {.target = {"y"}, .task = "regression", .loss = "cross-entropy"}),
                    mentions("Drop one"));
}

}  // namespace manyfit::test
