#include <manyfit/manyfit.hpp>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

/// The start of a command that trains on so many rows and classes.
std::string with_arrays(const Shell& shell, int rows, int classes) {
  std::vector<float> labels(rows);
  for (int row = 0; row < rows; ++row) labels[row] = static_cast<float>(row % classes);
  shell.write_array("x.npy", "(" + std::to_string(rows) + ", 1)", labels);
  shell.write_array("y.npy", "(" + std::to_string(rows) + ",)", labels);
  return "manyfit train x.npy --labels y.npy --task classification --hidden 4 --epochs 1 --threads 2 --devices cpu ";
}

}  // namespace

TEST_CASE("Scoring many classes needs little more than the held-out predictions") {
  const Shell shell;
  const std::string command = with_arrays(shell, 40'000, 1'000);
  shell.output_of("ulimit -v 500000; " + command);
  CHECK(load(shell.path("x.safetensors")).evaluations().at("valid").rows == 40'000);
}

TEST_CASE("Where even those do not fit, the members are saved") {
  const Shell shell;
  const Outcome outcome =
      shell.run("ulimit -v 500000; " + with_arrays(shell, 40'000, 4'000) + "--folds 2 --patience 0");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, mentions("Memory ran out") && mentions("saved as x.safetensors"));
  CHECK(load(shell.path("x.safetensors")).member(1).share == 0.5);
}

TEST_CASE("The most members that are accepted can also be scored") {
  const Shell shell;
  for (int members = 100;; members -= 5) {
    const Outcome outcome = shell.run("ulimit -d 60000; manyfit train " MANYFIT_SOURCE_DIR
                                      "/examples/data/houses.csv --target price --epochs 1 --devices cpu -n " +
                                      std::to_string(members));
    if (outcome.err.find("Use fewer members") != std::string::npos) continue;
    INFO(outcome.err);
    CHECK(outcome.status == 0);
    CHECK(members >= 20);
    break;
  }
}

TEST_CASE("Folds whose lists do not fit are refused for that") {
  const Shell shell;
  const Outcome outcome = shell.run("ulimit -v 1000000; " + with_arrays(shell, 200'000, 2) + "--folds 10000");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, mentions("fewer folds"));
}

}  // namespace manyfit::test
