// Whatever fails after training, the model is kept and the message says where.
#include <regex>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

/// The table comes through a pipe, which the command opens after it has checked its outputs. So `mishap` happens
/// between the checks and the saving.
Outcome with_mishap(const Shell& shell, const std::string& command, const std::string& mishap) {
  return shell.run("mkfifo rows.csv; { exec 3> rows.csv; " + mishap + "; cat small.csv >&3; } & " + command);
}

std::string saved_model(const Outcome& outcome) {
  INFO(outcome.err);
  CHECK(outcome.status == 1);
  std::smatch place;
  REQUIRE(std::regex_search(outcome.err, place, std::regex("The model was saved as (\\S+)")));
  return place[1];
}

const std::string kQuickly = " --target y --ignore id --recipe plain -n 2 --epochs 2 --hidden 4 ";

TEST_CASE("A model whose folder has vanished is saved in the working folder") {
  const Shell shell;
  shell.output_of("manyfit train small.csv" + kQuickly + "--out part && mkdir gone");
  const std::string command = GENERATE("train rows.csv" + kQuickly, "sweep rows.csv --vary lr=0.01/0.1" + kQuickly,
                                       std::string("merge part --data rows.csv "));
  const Outcome outcome = with_mishap(shell, "manyfit " + command + "--out gone/m.safetensors", "rmdir gone");
  CHECK_THAT(outcome.err, mentions("Cannot write gone/m.safetensors: its folder does not exist"));
  const std::filesystem::path saved = saved_model(outcome);
  CHECK(equivalent(saved.parent_path(), shell.path("")));
  CHECK(shell.run("manyfit predict " + saved.string() + " small.csv").status == 0);
}

TEST_CASE("A model whose name was taken is saved beside it") {
  const Shell shell;
  shell.output_of("mkdir models");
  const std::filesystem::path saved =
      saved_model(with_mishap(shell, "manyfit train rows.csv" + kQuickly + "--out models/m", "mkdir models/m"));
  CHECK(equivalent(saved.parent_path(), shell.path("models")));
}

TEST_CASE("Without a working folder, a model is saved in the temporary one") {
  const Shell shell;
  shell.output_of("mkdir gone spare");
  const std::filesystem::path saved = saved_model(with_mishap(
      shell, "export TMPDIR=$PWD/spare; rows=$PWD/rows.csv; cd gone; manyfit train $rows" + kQuickly, "rmdir gone"));
  CHECK(equivalent(saved.parent_path(), shell.path("spare")));
}

TEST_CASE("A failure after the saving says where the model is") {
  const Shell shell;
  const std::string sweep = "manyfit sweep small.csv --vary lr=0.01/0.1" + kQuickly;
  CHECK(saved_model(shell.run(sweep + "--out a --leaderboard /dev/full")) == "a");
  CHECK(saved_model(shell.run(sweep + "--out b > /dev/full")) == "b");
  CHECK(saved_model(shell.run("manyfit train small.csv" + kQuickly + "--out c >&-")) == "c");
  CHECK(saved_model(shell.run("manyfit merge c --out d > /dev/full")) == "d");
  for (const std::string model : {"a", "b", "c", "d"}) CHECK(shell.run("manyfit inspect " + model).status == 0);
}

TEST_CASE("Standard output is refused as a model's file before the training") {
  const Shell shell;
  const Outcome outcome = shell.run(kTrain + "--target y --epochs 2000000000 --out /dev/stdout > model");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, mentions("real file"));
}

}  // namespace
}  // namespace manyfit::test
