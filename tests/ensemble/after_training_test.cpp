// Whatever happens once members are trained, they are kept.
#include <chrono>
#include <regex>
#include <thread>

#include "ensemble/run/run.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Options with_folds() {
  Options options = classifying(quick());
  options.recipe = "tuned";
  options.folds = 4;
  return options;
}

void train_members(Run& run, size_t count) {
  const std::vector<size_t> members = run.enrol({&run.table().options(), 1}, count, false);
  run.train(members);
  run.model().share_equally(members);
}

}  // namespace

TEST_CASE("a file for ⟦oof⟧ that cannot be written costs only that file") {
  const Table table = make_table(90);
  Options options = with_folds();
  const std::vector<float> weights = weights_of(train(table, options), 0);
  options.oof = "/dev/full";
  Listener listener;
  const Ensemble model = train(table, options, listener.callbacks);
  CHECK(weights_of(model, 0) == weights);
  CHECK(model.evaluations().contains("valid"));
  CHECK_THAT(listener.heard, mentions("/dev/full") && mentions("members are whole"));

  // Without anyone to warn it is an error, which says where the model went.
  std::string message;
  try {
    train(table, options);
  } catch (const Error& error) {
    message = error.what();
  }
  std::smatch place;
  REQUIRE(std::regex_search(message, place, std::regex("saved as (.*safetensors)")));
  CHECK(weights_of(load(place.str(1)), 0) == weights);
  std::filesystem::remove(place.str(1));
}

TEST_CASE("scoring that is interrupted, or that fails, leaves a model that predicts") {
  const Table table = make_table(90);
  const bool fails = GENERATE(false, true);
  bool scoring = false;
  Listener listener;
  listener.callbacks.should_stop = [&] { return scoring && fails ? throw std::bad_alloc() : scoring; };
  Run run(table, with_folds(), listener.callbacks);
  train_members(run, 4);

  scoring = true;
  run.monitor().listen();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));  // until the next look is due
  const Ensemble model = reloaded(to_ensemble(run.finish()));
  CHECK_THAT(listener.heard, mentions("no metrics") && mentions(fails ? "Memory ran out" : "stop at once"));
  CHECK(model.evaluations().empty());
  CHECK(model.evaluate(table).metrics.accuracy.value() > 0.6);
}

TEST_CASE("a checkpoint that was never written is not offered") {
  const TemporaryFile folder("vanishing");
  std::filesystem::create_directory(folder.path);
  Options options = quick();
  options.checkpoint = folder.path / "state";
  Listener listener;
  listener.callbacks.should_stop = [&] { return std::filesystem::remove(folder.path); };
  train(make_table(50), options, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("no checkpoint could be written") && !mentions("⟦resume⟧"));
}

TEST_CASE("a warm start takes rows that have only one of its classes") {
  const TemporaryFile file("classes.safetensors");
  const Table table = make_table(90);
  train(table, with_folds()).save(file.path);
  std::vector<size_t> left;
  for (size_t row = 0; row < 90; ++row) {
    if (table.strings("side")[row] == "left") left.push_back(row);
  }
  Listener listener;
  const Options options{.init = file.path, .epochs = 1, .folds = 2, .devices = "cpu"};
  CHECK(train(rows_of(table, left), options, listener.callbacks).classes().size() == 3);
  CHECK_THAT(listener.heard, !mentions("never see it"));
}

TEST_CASE("a warm start tells of categories that its model has not met") {
  const TemporaryFile file("towns.safetensors");
  const auto table_of = [](const std::string& second_town) {
    Table table;
    table.add_column("town", std::vector<std::string>{"Avon", second_town, "Avon", second_town});
    table.add_column("y", std::vector{0.5, 1.5, 0.25, 1.75});
    return table;
  };
  Options options{.target = {"y"}, .epochs = 1, .devices = "cpu"};
  train(table_of("Bath"), options).save(file.path);
  options.init = file.path;
  Listener listener;
  train(table_of("York"), options, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("⟦init⟧") && mentions("2 cells with an unseen category"));
}

TEST_CASE("a run that ends at its time limit does not score for long") {
  constexpr size_t kRows = 4000;
  std::vector<double> x(kRows);
  std::vector<std::string> y(kRows);
  for (size_t row = 0; row < kRows; ++row) {
    x[row] = static_cast<double>(row % 7);
    y[row] = "class " + std::to_string(row % 1000);
  }
  Table table;
  table.add_column("x", x);
  table.add_column("y", y);
  Options options = quick();
  options.target = {"y"};
  options.ignore = {};
  options.members = 1;
  options.epochs = 1;
  options.valid = 0.6;
  Listener listener;
  Run run(table, options, listener.callbacks);
  train_members(run, 1);

  run.monitor() = Monitor(listener.callbacks, 0.0);
  CHECK(to_ensemble(run.finish()).evaluations().at("valid").rows < 2400);
  CHECK_THAT(listener.heard, mentions("only some of the validation rows"));
}

}  // namespace manyfit::test
