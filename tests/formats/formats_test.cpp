// Files that a release has written must open whole in every later one.
#include <cmath>
#include <filesystem>

#include <manyfit/manyfit.hpp>

#include "tests/ensemble/tables.hpp"

namespace manyfit {
namespace {

/// A copy of a checkpoint from `checkpoint-2`, and the least that its job must be told again.
struct StoppedJob {
  explicit StoppedJob(const std::string& name)
      : copy(name + ".checkpoint"), expected(load(kFolder + name + ".safetensors")) {
    std::filesystem::copy_file(kFolder + name + ".checkpoint", copy.path);
  }

  void check_ends_as_expected(const Ensemble& model, double margin = 2e-3) const {
    REQUIRE(model.members() == expected.members());
    for (size_t member = 0; member < model.members(); ++member)
      CHECK(model.member(member).settings == expected.member(member).settings);
    CHECK_THAT(model.predict(table).mean, Catch::Matchers::Approx(expected.predict(table).mean).margin(margin));
  }

  static inline const std::string kFolder = MANYFIT_SOURCE_DIR "/tests/formats/checkpoint-2/";
  test::TemporaryFile copy;
  Ensemble expected;
  Table table = read_table(kFolder + "table.csv");
  Options options{.target = {"y"}, .ignore = {"site"}, .devices = "cpu", .checkpoint = copy.path, .resume = true};
};

}  // namespace

TEST_CASE("stored models predict what they did when they were written") {
  namespace fs = std::filesystem;
  int models = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(MANYFIT_SOURCE_DIR "/tests/formats")) {
    const fs::path& file = entry.path();
    if (file.extension() != ".safetensors" || !fs::exists(file.parent_path() / "table.csv")) continue;
    INFO(file);
    const Ensemble model = load(file);
    const Prediction prediction =
        model.predict(model.read_labelled({file.parent_path() / "table.csv"}), {.interval = 0.5, .devices = "cpu"});
    const Table expected = read_table(fs::path(file).replace_extension(".csv"));
    const bool regression = model.task() == Task::regression;
    const size_t outputs = prediction.outputs.size();
    REQUIRE(prediction.rows == expected.rows());

    const auto check = [&](const std::vector<double>& values, size_t output, const std::string& column) {
      for (size_t row = 0; const double value : expected.numbers(column)) {
        const double own = values[row++ * outputs + output];
        if (!std::isnan(own) || !std::isnan(value)) CHECK(own == Approx(value).epsilon(1e-5).margin(1e-5));
      }
    };
    for (size_t output = 0; const std::string& name : prediction.outputs) {
      check(prediction.mean, output, regression ? name : model.targets()[0] + "_p_" + name);
      if (regression) check(prediction.std, output, name + "_std");
      if (regression) check(prediction.upper, output, name + "_upper");
      ++output;
    }
    for (size_t row = 0; const int label : prediction.label)
      CHECK(prediction.outputs[label] == expected.strings(model.targets()[0])[row++]);
    CHECK(model.member(0).curve.back().epoch == model.member(0).epochs);
    CHECK(model_of(model).diagnostics.value().baseline.named().size() > 1);
    CHECK(model_of(model).source == std::vector<std::string>{"table.csv"});
    ++models;
  }
  CHECK(models >= 26);
}

TEST_CASE("a stored checkpoint goes on to the model that it was on its way to") {
  namespace fs = std::filesystem;
  const fs::path folder =
      fs::path(MANYFIT_SOURCE_DIR "/tests/formats") / GENERATE("version-1", "version-1/labels", "version-2");
  const Table table = read_table(folder / "table.csv");
  const Ensemble expected = load(folder / "resumed.safetensors");
  const test::TemporaryFile copy("halfway.checkpoint");
  fs::copy_file(folder / "halfway.checkpoint", copy.path);
  Options options = expected.options();
  options.devices = "cpu";
  options.checkpoint = copy.path;
  options.resume = true;
  Options averaged = options;
  averaged.average = 0.9;
  CHECK_THROWS_WITH(train(table, averaged), mentions("another job") && mentions("average"));
  CHECK(train(table, options, {.should_stop = [] { return true; }}).member(0).epochs == 10);
  const std::vector<double> mean = train(table, options).predict(table).mean;
  const std::vector<double> wanted = expected.predict(table).mean;
  for (size_t row = 0; const double value : wanted) CHECK(mean[row++] == Approx(value).epsilon(1e-4));
}

TEST_CASE("a checkpoint keeps the recipe that it began under") {
  namespace fs = std::filesystem;
  const fs::path folder = MANYFIT_SOURCE_DIR "/tests/formats/version-1";
  const Ensemble expected = load(folder / "tuned.safetensors");
  const test::TemporaryFile copy("tuned.checkpoint");
  fs::copy_file(folder / "tuned.checkpoint", copy.path);
  Options options{.target = {"ripe"}, .time_order = true, .devices = "cpu", .checkpoint = copy.path, .resume = true};
  // The first run writes it again in today's format, which must keep all that too.
  for (const int epochs : {15, 20}) {
    options.epochs = epochs;
    const Ensemble model = train(read_table(folder / "table.csv"), options);
    CHECK(model.options().label_smoothing == 0.1);
    CHECK_FALSE(model.member(0).refitted);
    for (int id = 0; epochs == 20 && id < 2; ++id)
      CHECK_THAT(test::weights_of(model, id), Catch::Matchers::Approx(test::weights_of(expected, id)).margin(1e-4));
  }
}

TEST_CASE("a checkpoint from before the recipe mixed trials goes on with its own members") {
  namespace fs = std::filesystem;
  const fs::path folder = MANYFIT_SOURCE_DIR "/tests/formats/version-1";
  const test::TemporaryFile copy("tuned.checkpoint");
  fs::copy_file(folder / "tuned.checkpoint", copy.path);
  const Ensemble model =
      train(read_table(folder / "table.csv"),
            {.target = {"ripe"}, .time_order = true, .devices = "cpu", .checkpoint = copy.path, .resume = true});
  CHECK(model.members() == 2);
  CHECK(model.leaderboard().trials.empty());
  CHECK(model.options().scale == "smooth");
}

TEST_CASE("a checkpoint keeps each group's own settings") {
  StoppedJob job("groups");
  job.options.ignore.clear();
  CHECK_THROWS_WITH(train(job.table, job.options), mentions("it had ⟦per⟧"));
  job.options.per = "site";
  job.check_ends_as_expected(train(job.table, job.options));
}

TEST_CASE("a mix's checkpoint keeps the trials that had not begun, which today's recipe does not have") {
  StoppedJob job("mix");
  job.options.time_budget = GENERATE(std::optional<double>(), 0.1);
  const Ensemble model = train(job.table, job.options);
  for (const TrialRecord& trial : model.leaderboard().trials)
    for (const int width : std::get<Widths>(trial.settings.at("hidden"))) CHECK(width <= 4);
  if (job.options.time_budget) return;
  CHECK(model.leaderboard().trials.size() == 5);
  job.check_ends_as_expected(model, 0.05);  // other rounding may choose other epochs and shares
}

TEST_CASE("the checkpoint of a search goes on from its stage") {
  const bool is_halving = GENERATE(true, false);
  StoppedJob job(is_halving ? "halving" : "population");
  job.options.folds = 2;
  job.options.vary = {{"lr", "0.0001/0.003/0.1"}};
  job.options.search = is_halving ? "halving" : "pbt";
  job.options.keep = is_halving ? "best" : "all";
  if (!is_halving) job.options.stages = 3;
  job.check_ends_as_expected(sweep(job.table, job.options));
}

TEST_CASE("a checkpoint keeps a network's running statistics and the average of its weights") {
  StoppedJob job("network");
  job.options.network = "dense(3) batchnorm tanh";
  job.options.average = 0.5;
  job.check_ends_as_expected(train(job.table, job.options));
}

TEST_CASE("a stored stack opens without Python, and keeps its program when it is saved again") {
  const Stack stack = Stack::load(MANYFIT_SOURCE_DIR "/tests/formats/stack-1/stack.safetensors", {.devices = "cpu"});
  const test::TemporaryFile copy("stack.safetensors");
  stack.save(copy.path);
  CHECK(Stack::load(copy.path, {.devices = "cpu"}).program() == stack.program());
}

}  // namespace manyfit
