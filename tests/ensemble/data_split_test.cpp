// Devices that divide the rows change only the time.
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Options on_devices(Options options, int count) {
  options.split = "data";
  options.devices = "cpu:0";
  for (int device = 1; device < count; ++device) options.devices += ",cpu:" + std::to_string(device);
  return options;
}

void check_alike(const Ensemble& actual, const Ensemble& expected) {
  for (size_t i = 0; i < expected.members(); ++i) {
    const MemberState& own = model_of(actual).members[i];
    const MemberState& other = model_of(expected).members[i];
    CHECK_THAT(own.weights, Catch::Matchers::Approx(other.weights).margin(2e-4));
    CHECK(own.best_epoch == other.best_epoch);
    CHECK(own.train_loss.value_or(0) == Approx(other.train_loss.value_or(0)).epsilon(1e-4));
    CHECK(own.valid_loss.value_or(0) == Approx(other.valid_loss.value_or(0)).epsilon(1e-4));
  }
}

Options smooth() {
  Options options = quick();
  options.activation = "tanh";
  options.hidden = {Widths{12}, Widths{5, 4}};
  options.dropout = 0.1;
  return options;
}

}  // namespace

TEST_CASE("with the rows divided, any number of devices follows one device's curve") {
  const Table table = make_table(93);
  Options options = smooth();
  options.patience = 5;
  options.clip = {0, 0.1};
  SECTION("with folds") { options.folds = 2; }
  SECTION("out of the bag") { options.bootstrap = true; }
  SECTION("with five validation rows in a table of their own") { options.valid = make_table(5, 2); }
  SECTION("with classes, weights and embeddings") {
    options = classifying(options);
    options.recipe = "tuned";
    options.class_weight = {"balanced"};
  }
  const Ensemble one = train(table, options);
  for (const int devices : {1, 2, 3, 8}) {
    CAPTURE(devices);
    const Ensemble divided = train(table, on_devices(options, devices));
    CHECK(divided.devices().size() == static_cast<size_t>(devices));
    check_alike(divided, one);
  }
}

TEST_CASE("more devices than rows train as one does") {
  const Table table = make_table(5);
  check_alike(train(table, on_devices(smooth(), 8)), train(table, smooth()));
}

TEST_CASE("a batch taken in passes makes the same steps") {
  const Table table = make_table(93);
  Options options = smooth();
  options.engine = GENERATE("fused", "stacked");
  const Ensemble whole = train(table, options);
  options.accumulate = GENERATE(3, 1000);
  check_alike(train(table, options), whole);
  check_alike(train(table, on_devices(options, 2)), whole);
}

TEST_CASE("a batch for each device is a larger global one, and is announced") {
  const Table table = make_table(93);
  const auto [scaling, factor] = GENERATE(std::pair("none", 1), std::pair("sqrt", 2), std::pair("linear", 4));
  Options global = on_devices(smooth(), 4);
  Options each = global;
  global.batch_size = 20;
  global.lr = 0.01 * factor;
  each.batch_size = {};
  each.per_device_batch = 5;
  each.lr_scaling = scaling;
  Listener listener;
  CHECK(weights_of(train(table, each, listener.callbacks), 1) == weights_of(train(table, global), 1));
  CHECK_THAT(listener.heard, mentions("20 rows") && mentions("5 steps") && mentions("0.0" + std::to_string(factor)));
}

TEST_CASE("the two conventions for a batch cannot be mixed") {
  const Table table = make_table(20);
  Options options = on_devices(smooth(), 2);
  options.lr_scaling = "linear";
  CHECK_THROWS_WITH(train(table, options), mentions("needs ⟦per_device_batch⟧"));
  options.per_device_batch = 4;
  CHECK_THROWS_WITH(train(table, options), mentions("Keep one"));
  options.batch_size = {};
  options.split = "members";
  CHECK_THROWS_WITH(train(table, options), mentions("needs ⟦split=data⟧"));
}

TEST_CASE("a member that diverges on divided rows harms no other") {
  const Table table = make_table(93);
  Options options = on_devices(smooth(), 3);
  options.optimizer = "sgd";
  options.lr = {0.01, 1e6};
  const Ensemble model = train(table, options);
  CHECK(model.member(1).status == Status::diverged);
  CHECK(weights_of(model, 2) == trained_alone(table, options, 2));
}

}  // namespace manyfit::test
