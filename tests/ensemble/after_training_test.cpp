// Whatever happens once members are trained, they are kept.
#include <chrono>
#include <regex>
#include <thread>

#include "ensemble/training/finish.hpp"
#include "ensemble/training/waves.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Options with_folds() {
  Options options = classifying(quick());
  options.recipe = "tuned";
  options.folds = 4;
  return options;
}

}  // namespace

TEST_CASE("a file for --oof that cannot be written costs only that file") {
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
  Monitor monitor(listener.callbacks, {});
  const Job job(table, with_folds(), {});
  Roster roster(job, monitor);
  const std::vector<size_t> members = roster.enrol(std::make_shared<Options>(job.options()), 4);
  train_in_waves(roster, members);
  share_equally(roster.model(), members);

  scoring = true;
  monitor.listen();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));  // until the next look is due
  const Ensemble model = reloaded(finish(roster));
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
  CHECK_THAT(listener.heard, mentions("no checkpoint could be written") && !mentions("--resume"));
}

TEST_CASE("a warm start takes rows that have only one of its classes") {
  const TemporaryFile file("classes.safetensors");
  const Table table = make_table(90);
  train(table, with_folds()).save(file.path);
  std::vector<size_t> left;
  for (size_t row = 0; row < 90; ++row) {
    if (table.strings("side")[row] == "left") left.push_back(row);
  }
  CHECK(train(rows_of(table, left), {.init = file.path, .epochs = 1, .devices = "cpu"}).classes().size() == 3);
}

}  // namespace manyfit::test
