// Stopping and going on, starting from a model, merging, and several devices: none may change a member.
#include <fstream>
#include <iterator>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Options watched() {
  Options options = quick();
  options.hidden = {Widths{12}, Widths{5, 4}};
  options.dropout = 0.1;
  options.folds = 2;
  options.patience = 3;
  options.epochs = 9;
  return options;
}

}  // namespace

TEST_CASE("a run that is stopped and resumed ends as an unbroken one") {
  const Table table = make_table(90);
  Options options = watched();
  options.recipe = GENERATE("plain", "tuned");
  options.refit = GENERATE(false, true);
  const std::string unbroken = bytes_of(train(table, options));
  options.memory_limit = GENERATE(1.0, 3e-5);
  CHECK(bytes_of(in_pieces(train, table, options, 2)) == unbroken);
}

TEST_CASE("a member can be stopped in the middle of an epoch") {
  const Table table = make_table(3000);
  Options options = quick();
  options.hidden = {128, 128};
  options.epochs = 2;
  CHECK(bytes_of(in_pieces(train, table, options, 1)) == bytes_of(train(table, options)));
}

TEST_CASE("a sweep that is stopped and resumed ends as an unbroken one") {
  const Table table = make_table(90);
  Options options = watched();
  options.hidden = {6};
  options.members = 1;
  options.vary = {{"lr", "log:1e-3:1e-1"}};
  options.trials = 9;
  options.search = GENERATE("random", "halving", "pbt");
  if (options.search == "pbt") options.patience = 0;
  CHECK(bytes_of(in_pieces(sweep, table, options, 2)) == bytes_of(sweep(table, options)));
}

TEST_CASE("so does population-based training, whatever varies") {
  const Table table = make_table(90);
  Options options = quick();
  options.members = 1;
  options.epochs = 6;
  options.vary = {
      {"lr", "log:1e-3:1e-1"},
      GENERATE(Vary{"activation", "relu/tanh"}, Vary{"width", "3/7"}, Vary{"depth", "1/2"}, Vary{"epochs", "4/9"},
               Vary{"batch_size", "8/32"}, Vary{"patience", "0/2"}, Vary{"optimizer", "sgd/adam"})};
  CAPTURE(options.vary[1].name);
  options.search = "pbt";
  options.trials = 6;
  options.stages = 3;
  options.keep = "all";
  options.refit = GENERATE(false, true);
  CHECK(bytes_of(in_pieces(sweep, table, options, 1)) == bytes_of(sweep(table, options)));
}

TEST_CASE("settings that are not given again come from the checkpoint") {
  const Table table = make_table(90);
  const TemporaryFile checkpoint("settled.checkpoint");
  std::ofstream(checkpoint.path) << "";  // as mktemp leaves it
  Options bare{.target = {"y"}, .ignore = {"side"}, .devices = "cpu", .checkpoint = checkpoint.path, .resume = true};
  Options given = bare;
  for (const auto& [name, value] : {std::pair{"hidden", "5"},
                                    {"lr", "0.02"},
                                    {"epochs", "7"},
                                    {"members", "4"},
                                    {"folds", "3"},
                                    {"scale", "standard"},
                                    {"refit", "true"}}) {
    given.set(name, value);
  }
  int asked = 0;
  train(table, given, {.should_stop = [&] { return ++asked > 2; }});
  given.checkpoint.clear();
  given.resume = false;
  CHECK(bytes_of(train(table, bare)) == bytes_of(train(table, given)));
}

TEST_CASE("a refitted member is the one that all rows would have made") {
  const Table table = make_table(90);
  Options options = watched();
  options.refit = true;
  const Ensemble model = train(table, options);
  const Prediction each = model.predict(table, {.per_member = true});
  options.refit.reset();
  options.folds.reset();
  options.patience = 0;
  options.members = 1;
  for (int id = 0; id < 4; ++id) {
    options.first_id = id;
    options.epochs = model.member(id).best_epoch.value();
    CHECK(train(table, options).predict(table).mean[0] == Approx(each.per_member[id * table.rows()]).epsilon(1e-4));
  }
  options.refit = true;
  CHECK_THROWS_WITH(train(table, options), mentions("⟦refit⟧") && mentions("⟦folds⟧"));
}

TEST_CASE("more epochs or members extend a run, with the optimizer as it was") {
  const Table table = make_table(90);
  const TemporaryFile checkpoint("extended.checkpoint");
  Options options = GENERATE(quick(), watched());
  if (options.folds) options.refit = GENERATE(false, true);
  options.epochs = 10;
  const std::string straight = bytes_of(train(table, options));
  options.checkpoint = checkpoint.path;
  options.resume = true;
  Options shorter = options;
  shorter.epochs = 5;
  shorter.members = 3;
  train(table, shorter);
  CHECK(bytes_of(train(table, options)) == straight);
  CHECK(bytes_of(train(table, options)) == straight);  // with nothing left to do
}

TEST_CASE("the checkpoint of another job is refused with the difference") {
  const Table table = make_table(40);
  const TemporaryFile checkpoint("other.checkpoint");
  Options options = quick();
  options.schedule = "cosine";
  options.checkpoint = checkpoint.path;
  options.resume = true;
  train(table, options);
  const auto with = [&](const char* name, const char* value) {
    Options changed = options;
    changed.set(name, value);
    return train(table, changed);
  };
  CHECK_THROWS_WITH(with("lr", "0.5"), mentions("⟦lr⟧ was 0.01, and is now 0.5"));
  CHECK_THROWS_WITH(with("epochs", "6"), mentions("⟦epochs⟧ was 5, and is now 6"));
  CHECK_THROWS_WITH(with("members", "2"), mentions("had 4 members"));
  CHECK_THROWS_WITH(train(make_table(41), options), mentions("had 40 rows"));
  CHECK_THROWS_WITH(train(with_changed_row(table, 3), options), mentions("other names or values"));
  train(table, quick()).save(checkpoint.path);
  CHECK_THROWS_WITH(train(table, options), mentions("not a checkpoint"));
}

TEST_CASE("more devices change nothing but where members run") {
  const Table table = make_table(90);
  Options options = watched();
  const Ensemble alone = train(table, options);
  options.devices = GENERATE("cpu:0,cpu:1", "cpu:2,cpu:0,cpu:1", "cpu:0,cpu:1,cpu:2,cpu:3,cpu:4,cpu:5,cpu:6,cpu:7");
  const Ensemble shared = train(table, options);
  CHECK(shared.devices().size() == std::min<size_t>(4, 1 + std::ranges::count(options.devices, ',')));
  for (int id = 0; id < 4; ++id) CHECK(weights_of(shared, id) == weights_of(alone, id));
  CHECK(shared.evaluations().at("valid").metrics.rmse == alone.evaluations().at("valid").metrics.rmse);
  options.devices = "cpu:0,cpu:0";
  CHECK_THROWS_WITH(train(table, options), mentions("each device once"));
}

TEST_CASE("merged runs are the run that would have made them all") {
  const Table table = make_table(90);
  Options options = GENERATE(watched(), classifying(watched()));
  options.recipe = "tuned";
  options.calibration = 0.2;
  options.refit = GENERATE(false, true);
  const Ensemble whole = train(table, options);
  options.members = 1;
  const Ensemble first = train(table, options);
  options.first_id = 1;
  options.members = 3;
  const Ensemble rest = reloaded(train(table, options));
  CHECK(bytes_of(merge({rest, first}, {.data = table})) == bytes_of(whole));
  if (options.refit == false) {
    options.refit.reset();
    CHECK(merge({first, train(table, options)}).members() == 4);
  }

  Listener listener;
  const Ensemble bare = reloaded(merge({first, rest}, {.notify = listener.callbacks.notify}));
  CHECK_THAT(listener.heard, mentions("no metrics"));
  CHECK(bare.evaluations().empty());
  for (int id = 0; id < 4; ++id) CHECK(weights_of(bare, id) == weights_of(whole, id));

  CHECK_THROWS_WITH(merge({whole, rest}), mentions("a member 1"));
  CHECK_THROWS_WITH(merge({first, train(make_table(91), options)}), mentions("preprocessing"));
  CHECK_THROWS_WITH(merge({first, rest}, {.data = make_table(91)}), mentions("not the table"));
}

TEST_CASE("a warm start has the model's weights, networks and preprocessing") {
  const TemporaryFile file("start.safetensors");
  const Ensemble start = train(make_table(90), watched());
  start.save(file.path);
  const Table other = make_table(200, 2);
  Options options{.init = file.path, .lr = 0.003, .epochs = 0, .devices = "cpu"};
  CHECK(train(other, options).predict(other).mean == start.predict(other).mean);
  options.epochs = 10;
  CHECK(train(other, options).evaluate(other).metrics.rmse < start.evaluate(other).metrics.rmse);
  options.hidden = {7};
  CHECK_THROWS_WITH(train(other, options), mentions("other layers"));
  options.loss = "mae";
  CHECK_THROWS_WITH(train(other, options), mentions("⟦loss⟧ was mse"));
}

}  // namespace manyfit::test
