// A member's result depends on the data, the seed, its id and its own settings: to the bit.
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {

TEST_CASE("a member is the same alone and among eight, with clipping, dropout and early stopping") {
  const Table table = make_table(120, 1, 1.0);
  Options options = GENERATE(quick(), classifying(quick()));
  options.members = 8;
  options.dropout = 0.2;
  options.lr = 0.05;
  options.clip = 0.5;
  options.epochs = 60;
  options.valid = 0.3;
  options.patience = 3;
  const Ensemble all = train(table, options);
  CHECK(all.member(2).status == Status::stopped);
  CHECK(weights_of(all, 2) == trained_alone(table, options, 2));
}

TEST_CASE("twenty members are the same trained together, or ten and ten") {
  const Table table = make_table(120);
  Options options = quick();
  options.recipe = GENERATE("plain", "tuned");
  options.epochs = GENERATE(0, 3);
  options.members = 20;
  const Ensemble all = train(table, options);
  options.members = 10;
  for (const int first : {0, 10}) {
    options.first_id = first;
    const Ensemble half = train(table, options);
    for (int id = first; id < first + 10; ++id) CHECK(weights_of(half, id) == weights_of(all, id));
  }
  CHECK(weights_of(all, 0) != weights_of(all, 1));
  options.seed = 1;
  CHECK(trained_alone(table, options, 0) != weights_of(all, 0));
}

TEST_CASE("neither threads nor waves change a member or the scores") {
  const Table table = make_table(100);
  Options options = quick();
  options.members = 7;
  options.valid = 0.2;
  options.patience = 2;
  const Ensemble usual = train(table, options);
  SECTION("one thread") { options.threads = 1; }
  SECTION("five threads") { options.threads = 5; }
  SECTION("waves of two") { options.memory_limit = 3e-6; }
  const Ensemble other = train(table, options);
  for (int id = 0; id < 7; ++id) CHECK(weights_of(other, id) == weights_of(usual, id));
  CHECK(other.to_json() == usual.to_json());
}

TEST_CASE("rates may differ: at zero a member never moves, and the others equal their solo runs") {
  const Table table = make_table(60);
  Options options = quick();
  options.members = 3;
  options.lr = {0, 0.001, 0.01};
  const Ensemble all = train(table, options);
  CHECK(all.member(1).settings.at("lr") == Setting(0.001));

  Options solo = quick();
  for (const int id : {1, 2}) {
    solo.lr = options.lr[id];
    CHECK(weights_of(all, id) == trained_alone(table, solo, id));
  }
  solo.epochs = 0;
  CHECK(weights_of(all, 0) == trained_alone(table, solo, 0));
}

TEST_CASE("members of different shapes form separate stacks, and are as they would be alone") {
  const Table table = make_table(60);
  Options options = quick();
  options.members = 6;
  options.hidden = {Widths{5}, Widths{9, 3}, Widths{}};
  options.activation = {"relu", "mish"};
  options.batch_size = {7, 100};
  options.epochs = {1, 2, 3, 4};
  const Ensemble all = reloaded(train(table, options));
  CHECK(model_of(all).networks.size() == 5);
  for (int id = 0; id < 6; ++id) {
    CHECK(all.member(id).epochs == 1 + id % 4);
    CHECK(weights_of(all, id) == trained_alone(table, options, id));
  }
}

TEST_CASE("a member that diverges is named and left out, and the others are unchanged") {
  const Table table = make_table(100);
  Options options = GENERATE(quick(), classifying(quick()));
  options.activation = GENERATE("relu", "tanh");  // with tanh and classes, the loss is huge but never overflows
  options.optimizer = "sgd";
  const Ensemble healthy = train(table, options);

  options.lr = {0.01, 0.01, 1e6, 0.01};
  Listener listener;
  const Ensemble model = reloaded(train(table, options, listener.callbacks));
  CHECK_THAT(listener.heard, mentions("Member 2 diverged"));
  CHECK(model.member(2).status == Status::diverged);
  CHECK(model.member(2).share == 0);
  for (const int id : {0, 1, 3}) CHECK(weights_of(model, id) == weights_of(healthy, id));
  const Prediction prediction = model.predict(table, {.per_member = true});
  CHECK(prediction.member_ids == std::vector{0, 1, 3});
  const size_t each = prediction.mean.size();
  CHECK(prediction.mean[0] ==
        Approx((prediction.per_member[0] + prediction.per_member[each] + prediction.per_member[2 * each]) / 3));

  options.lr = 1e6;
  CHECK_THROWS_WITH(train(table, options), mentions("Every member diverged") && mentions("lower ⟦lr⟧"));
}

}  // namespace manyfit::test
