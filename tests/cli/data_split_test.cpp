// Real MPI ranks that divide the rows, and the files.
#include <manyfit/manyfit.hpp>

#include "ensemble/model/model.hpp"
#include "tests/cli/ranks.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kFlags = " --devices cpu --hidden 6/5,4 --activation tanh -n 3 --epochs 4 --split data ";
const std::string kSplitJob = "manyfit train small.csv --target y" + kFlags;

/// Trains in one process and on ranks, whose launcher may run `manyfit` through `wrapper`.
void check_alike(const Shell& shell, const std::string& job, int ranks, const std::string& wrapper = "") {
  CAPTURE(job, ranks);
  const Outcome one = shell.run(job + " --quiet --out alone");
  const Outcome several = shell.run(on_ranks(ranks) + wrapper + job + " --quiet --out shared");
  if (wrapper.empty()) CHECK(several.err == one.err);  // ranks in other folders get a warning
  REQUIRE((one.status == 0 && several.status == 0));
  const Ensemble alone = load(shell.path("alone"));
  const Ensemble shared = load(shell.path("shared"));
  CHECK(model_of(shared).features == model_of(alone).features);
  REQUIRE(shared.members() == alone.members());
  for (size_t i = 0; i < alone.members(); ++i)
    CHECK_THAT(model_of(shared).members[i].weights,
               Catch::Matchers::Approx(model_of(alone).members[i].weights).margin(2e-4));
  for (const auto& [name, scores] : model_of(alone).evaluations) {
    CHECK(model_of(shared).evaluations.at(name).rows == scores.rows);
    const auto loss = [](const Metrics& of) { return of.rmse.value_or(of.log_loss.value_or(NAN)); };
    CHECK(loss(model_of(shared).evaluations.at(name).metrics) == Approx(loss(scores.metrics)).epsilon(1e-4));
  }
}

/// Four files in which no rank could find the columns' types by itself.
void write_parts(const Shell& shell) {
  shell.output_of("mkdir parts");
  for (int part = 0; part < 4; ++part) {
    std::string text = part == 2 ? "y,when,price,code,a,id\n" : "id,a,code,price,when,y\n";
    for (int row = 0; row < (part == 1 ? 1 : 30 + 7 * part); ++row) {
      const int i = 100 * part + row;
      std::vector<std::string> cells{std::to_string(i),
                                     part == 3 && row == 2 ? "" : std::to_string(i * 37 % 101 * (part + 1)),
                                     part == 3 ? "x" + std::to_string(row % 3) : std::to_string(row % 2 + part),
                                     (part == 2 ? "$" : "") + std::to_string(i % 17) + ".5",
                                     std::to_string(part == 3 ? 20 + row % 9 : 1 + row % 9) + "/03/2024",
                                     part == 2 && row == 5 ? "" : std::to_string(i % 17 + part)};
      if (part == 2) std::ranges::reverse(cells);
      for (const std::string& cell : cells) text += cell + (&cell == &cells.back() ? "\n" : ",");
    }
    shell.write("parts/" + std::to_string(part) + ".csv", text);
  }
}

TEST_CASE("Ranks that divide a file's rows train and score as one process does") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  for (const int ranks : {2, 3, 8}) check_alike(shell, kSplitJob + "--test 0.1 --calibration 0.2", ranks);
  shell.output_of("head -6 small.csv > five.csv");
  check_alike(shell, "manyfit train small.csv --target kind" + kFlags + "--weight id --valid five.csv --test five.csv",
              3);
  check_alike(shell, "manyfit train five.csv --target y --recipe plain" + kFlags, 8);
  check_alike(shell,
              "manyfit sweep small.csv --target y" + kFlags +
                  "-n 1 --hidden 70,70 --search pbt --trials 4 --vary lr=0.001:0.01",
              3);
}

TEST_CASE("Each rank reads only its own files, and all agree on types, categories and scaling") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  write_parts(shell);
  const std::string job = "manyfit train parts/0.csv parts/1.csv parts/2.csv parts/3.csv --target y" + kFlags;
  for (const int ranks : {2, 3, 8}) check_alike(shell, job, ranks);

  shell.output_of(
      "for i in 0 1 2 3; do mkdir -p own$i/parts && cp parts/$i.csv own$i/parts; done; ln -sf own0/shared .");
  shell.write("own.sh", "cd own$OMPI_COMM_WORLD_RANK && exec \"$@\"");
  check_alike(shell, job + "--categorical a --group code --folds 2 --oof oof.csv", 4, "sh own.sh ");
  CHECK(lines_of(shell.read("own0/oof.csv")).size() == lines_of(shell.read("oof.csv")).size());
}

TEST_CASE("A bad cell in one rank's file ends the job, with its line") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  write_parts(shell);
  const std::string row = GENERATE("999,12..5,x1,1.5,20/03/2024,3", "1,2,3,4,5,6,7,8");
  shell.output_of("echo " + row + " >> parts/3.csv; tail -3 parts/0.csv >> parts/3.csv");
  const Outcome outcome = shell.run(on_ranks(4) + "manyfit train parts --target y" + kFlags);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, mentions("Line 53 of parts/3.csv"));
}

TEST_CASE("With the rows divided, ranks and threads give the same bits, also after a resume") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const std::string job = kSplitJob + "--recipe plain --hidden 70,70 ";
  shell.output_of(job + "--epochs 10 --devices cpu:0,cpu:1,cpu:2 --out threads");
  shell.output_of(on_ranks(3) + job + "--epochs 5 -n 2 --checkpoint state --checkpoint-every 0");
  shell.output_of(on_ranks(3) + job + "--epochs 10 --checkpoint state --resume --out ranks");
  CHECK(shell.output_of("manyfit predict ranks small.csv --per-member") ==
        shell.output_of("manyfit predict threads small.csv --per-member"));
  shell.output_of(job + "--epochs 11 --checkpoint state --resume --split members");
}

TEST_CASE("Ranks that divide the rows stop together, and end when one dies") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const std::string endless = kSplitJob + "--epochs 100000000 ";
  shell.output_of(on_ranks(2) + endless + "--time-limit 0.5");
  shell.write("rank.sh", "if [ $OMPI_COMM_WORLD_RANK = 1 ]; then timeout -s KILL 2 \"$@\"; else exec \"$@\"; fi");
  const Outcome killed = shell.run(on_ranks(2) + "sh rank.sh " + endless);
  CHECK((killed.status != 0 && killed.status != 124));
}

}  // namespace
}  // namespace manyfit::test
