// Terminals, signals and pipes.
#include <csignal>

#include <manyfit/ensemble.hpp>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

TEST_CASE("Progress shows on a terminal only, and not under --quiet") {
  const Shell shell;
  const std::string command = kTrain + "--target y --valid 0.2 --patience 9";
  CHECK_THAT(shell.run_on_terminal(command).out,
             mentions("100%") && mentions("valid loss: best") && mentions("median"));
  CHECK_THAT(shell.run_on_terminal(command + " --quiet").out, mentions("Saved") && !mentions("%"));
  CHECK_THAT(shell.run(command).err, !mentions("\r"));
}

TEST_CASE("An interruption saves the members as far as they came, and exits 130") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const Shell shell;
  const Outcome outcome = shell.run_on_terminal(kTrain + "--target y --epochs 2000000000", "ETA", signal);
  CHECK(outcome.status == 130);
  CHECK_THAT(outcome.out, mentions("Interrupted") && mentions("Saved"));

  const MemberRecord member = load(shell.path("small.safetensors")).member(0);
  CHECK(member.status == Status::stopped);
  CHECK(member.epochs > 0);
  CHECK(lines_of(shell.output_of("manyfit predict small.safetensors small.csv")).size() == 91);
}

TEST_CASE("A closed pipe ends the program quietly") {
  const Shell shell;
  shell.output_of(kTrain + "--target y --hidden 2 -n 2000 --epochs 1");  // enough output to fill the pipe
  const Outcome outcome =
      shell.run("(manyfit predict small.safetensors small.csv --per-member; echo $? > status) | head -c 7");
  CHECK(outcome.out == "y,y_std");
  CHECK(outcome.err.empty());
  CHECK(shell.read("status") == "0\n");
}

TEST_CASE("A table's text sends no control characters to the terminal") {
  const Shell shell;
  const std::string blink = "\033[5m";
  const std::string short_blink = "\u009b5m";
  std::string csv = "a" + blink + ",b" + short_blink + ",y\n";
  for (int row = 0; row < 20; ++row) {
    csv += std::to_string(row % 7) + "," + std::to_string(row % 5) + ",class" + (row % 2 == 0 ? blink : short_blink) +
           "\n";
  }
  shell.write("odd.csv", csv);

  for (const std::string command :
       {"train odd.csv --target y", "inspect odd.csv", "inspect odd.csv --json", "inspect odd.safetensors",
        "inspect odd.safetensors --json", "predict odd.safetensors odd.csv", "predict odd.safetensors small.csv"}) {
    INFO(command);
    CHECK_THAT(shell.run_on_terminal("manyfit " + command).out,
               mentions("[5m") && !mentions(blink) && !mentions(short_blink));
  }
  CHECK_THAT(shell.output_of("manyfit predict odd.safetensors odd.csv"), mentions("class" + blink));
}

}  // namespace
}  // namespace manyfit::test
