// Standard streams that are closed, or that are named as a file.
#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

TEST_CASE("No file takes the place of a closed standard stream") {
  const Shell shell;
  shell.output_of(kTrain + "--target y --valid 0.3 --out model");
  const std::string predict = "manyfit predict model small.csv --interval 0.9 ";
  const Outcome usual = shell.run(predict);
  REQUIRE_THAT(usual.err, mentions("warning"));
  for (const char* closed : {"2>&-", ">&- 2>&-", "<&- 2>&-", "<&- >&- 2>&-"}) {
    INFO(closed);
    CHECK(shell.run(predict + "--out p.csv " + closed).status == 0);
    CHECK(shell.read("p.csv") == usual.out);
  }
  CHECK_THAT(shell.run(predict + ">&-").err, mentions("Cannot write to standard output"));
  CHECK(shell.run("manyfit predict model - <&-").status != 0);
}

TEST_CASE("A table that is sent to standard output has it to itself") {
  const Shell shell;
  const std::string command = GENERATE(
      kTrain + "--target y --folds 3 --oof ",
      std::string("manyfit sweep small.csv --target y --epochs 2 --folds 2 --vary lr=0.01/0.1 --leaderboard "));
  shell.output_of(command + "table.csv");
  const std::string expected = shell.read("table.csv");
  for (const char* into : {"| cat", "> out; cat out"}) {
    const Outcome outcome = shell.run(command + "/dev/stdout " + into);
    CHECK(outcome.out == expected);
    CHECK_THAT(outcome.err, mentions("Saved small.safetensors"));
  }
  CHECK_THAT(shell.output_of(command + "/dev/stdout > log 2>&1; cat log"), mentions(expected) && mentions("Saved"));
  CHECK_THAT(shell.run(command + "/dev/stdout --json | cat").err, mentions("both write to standard output"));
}

}  // namespace
}  // namespace manyfit::test
