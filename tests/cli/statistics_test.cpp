// What the command prints of its statistics, and the advice that comes with it.
#include <regex>

#include <fmt/format.h>

#include <manyfit/manyfit.hpp>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {

TEST_CASE("Printed intervals cover tied targets, however far from zero they lie") {
  const Shell shell;
  const double base = GENERATE(0.0, 1000.1, 1e9);
  std::string table = "kind,y\n";
  for (int row = 0; row < 400; ++row) table += fmt::format("k{},{}\n", row % 2, base + 3 * (row % 2) + row / 2 % 2);
  shell.write("tied.csv", table);
  shell.output_of("manyfit train tied.csv --target y --task regression -n 2 --epochs 5 --valid .2 --calibration .3");
  shell.output_of("manyfit predict tied.safetensors tied.csv --interval 0.9 --out bounds.csv");
  const Table bounds = read_table(shell.path("bounds.csv"));
  const std::vector<double> y = read_table(shell.path("tied.csv")).numbers("y");
  for (size_t row = 0; row < 4; ++row) {
    CHECK(bounds.numbers("y_lower")[row] <= y[row]);
    CHECK(bounds.numbers("y_upper")[row] >= y[row]);
  }
}

TEST_CASE("The advice on an absurd cell makes it a missing one") {
  const Shell shell;
  const std::string mark = GENERATE("-3.4028235e38", "9.96921E+36", "-99999.00");
  std::string table = "x,y\n";
  for (int row = 0; row < 60; ++row) table += fmt::format("{},{}\n", row == 17 ? mark : fmt::format("{}.5", row), row);
  shell.write("marked.csv", table);
  const std::string command = "manyfit train marked.csv --target y --recipe plain --epochs 1 ";
  const std::string warning = shell.run(command).err;
  CHECK_THAT(warning, mentions("Line 19") && mentions("column 'x'"));
  std::smatch advice;
  REQUIRE(std::regex_search(warning, advice, std::regex(R"(--missing \S+)")));
  CHECK_THAT(shell.run(command + advice.str()).err, !mentions("--missing"));
  CHECK(load(shell.path("marked.safetensors")).columns()[0].summary.missing == 1);
}

TEST_CASE("Prediction recalls that the training table had two rows of names") {
  const Shell shell;
  shell.write("two.csv", "a,y\n400,0\n1,2\n2,4.5\n3,6\n");
  shell.output_of("manyfit train two.csv --target y --recipe plain --epochs 1 --header-rows 2");
  CHECK_THAT(shell.run("manyfit predict two.safetensors two.csv").err, mentions("--header-rows 2"));
  CHECK(lines_of(shell.output_of("manyfit predict two.safetensors two.csv --header-rows 2")).size() == 4);
}

TEST_CASE("A refit is told, and can be turned off") {
  const Shell shell;
  const std::string command = kTrain + "--target y --recipe tuned --time-order --folds 2 ";
  CHECK_THAT(shell.output_of(command), mentions("refitted"));
  const Outcome without = shell.run(command + "--refit=false");
  CHECK_THAT(without.out, !mentions("refitted"));
  CHECK_THAT(without.err, mentions("not what was scored"));
  CHECK_THAT(
      shell.output_of("manyfit sweep small.csv --target y --epochs 2 --vary hidden=2/3 --time-order --refit=false"),
      mentions("--refit=false"));
}

TEST_CASE("If --oof cannot be written, the error says where the model is") {
  const Shell shell;
  const Outcome outcome = shell.run(kTrain + "--target y --folds 3 --oof /dev/full --out kept");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, mentions("/dev/full") && mentions("saved as kept"));
  CHECK(load(shell.path("kept")).evaluations().contains("valid"));
}

}  // namespace manyfit::test
