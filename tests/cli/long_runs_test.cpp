// Kills, job arrays and real MPI ranks.
#include <csignal>

#include <fmt/format.h>

#include <manyfit/manyfit.hpp>

#include "lib/core/random.hpp"
#include "tests/cli/ranks.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kJob = "manyfit train small.csv --target y --ignore id --devices cpu --hidden 6/5,4 --folds 3 -n 5 ";
const std::string kEndless = kJob + "--recipe plain --epochs 100000000 ";

std::string predictions_of(const Shell& shell, const std::string& model) {
  return shell.output_of("manyfit predict " + model + " small.csv --per-member --interval 0.8");
}

TEST_CASE("Killed at any moment and resumed, a run ends as an unbroken one") {
  const Shell shell;
  const std::string job = kJob + "--epochs 1500 ";
  shell.output_of(job + "--out unbroken");
  int kills = 0;
  for (int status = -1; status != 0; ++kills) {
    const double seconds =
        (0.1 + 0.05 * signed_unit(Random{}.draw(Purpose::self_check, kills).word[0])) * (1 + 0.2 * kills);
    const char* devices = kills % 2 == 0 ? "cpu" : "cpu:0,cpu:1";
    status =
        shell
            .run(fmt::format(
                "timeout -s KILL {} {} --checkpoint state --checkpoint-every 0.01 --resume --out resumed --devices {}",
                seconds, job, devices))
            .status;
    REQUIRE((status == 0 || status == 128 + SIGKILL || status == -SIGKILL));
  }
  CHECK(predictions_of(shell, "resumed") == predictions_of(shell, "unbroken"));
}

TEST_CASE("SIGTERM leaves a checkpoint and a model") {
  const Shell shell;
  const Outcome outcome = shell.run_on_terminal(kEndless + "--checkpoint state", "ETA", SIGTERM);
  CHECK(outcome.status == 130);
  CHECK_THAT(outcome.out, mentions("--resume"));
  const int epochs = load(shell.path("small.safetensors")).member(0).epochs;
  shell.output_of(kEndless + "--checkpoint state --resume --time-limit 1e-9");
  CHECK(load(shell.path("small.safetensors")).member(0).epochs == epochs);
}

TEST_CASE("A run that its time limit cuts short says so, also to merge") {
  const Shell shell;
  const Outcome cut = shell.run(kEndless + "--checkpoint state --time-limit 0.1 --json");
  CHECK_THAT(cut.out, mentions("\"complete\":false"));
  CHECK_THAT(cut.err, mentions("--resume"));
  CHECK_THAT(shell.run("manyfit merge small.safetensors --out merged").err, mentions("Model 1 was stopped"));
}

TEST_CASE("A checkpoint replaces no other file, and one that cannot be written costs no model") {
  const Shell shell;
  shell.write("notes", "mine");
  CHECK(shell.run(kJob + "--epochs 1 --checkpoint notes").status == 2);
  CHECK(shell.read("notes") == "mine");

  const std::string job = kJob + "--recipe plain --hidden 40,40 --epochs 1 --checkpoint state ";
  const Outcome cramped = shell.run("ulimit -f 120; " + job);
  CHECK(cramped.status == 0);
  CHECK_THAT(cramped.err, mentions("without this checkpoint"));
  shell.output_of(job);
  CHECK_THAT(shell.run("manyfit inspect state").err, mentions("is a checkpoint"));
}

TEST_CASE("The tuned recipe takes more epochs once its schedule allows them") {
  const Shell shell;
  const std::string job = kJob + "--schedule constant --dropout-fade 0 ";
  shell.output_of(job + "--epochs 9 --out unbroken");
  shell.output_of(job + "--epochs 3 --checkpoint state");
  shell.output_of(job + "--epochs 9 --checkpoint state --resume --out resumed");
  CHECK(predictions_of(shell, "resumed") == predictions_of(shell, "unbroken"));
}

TEST_CASE("A table with the same statistics is still another table") {
  const Shell shell;
  shell.write("a.csv", "x,y\n1,yes\n2,no\n3,no\n");
  shell.write("b.csv", "x,y\n1,no\n2,yes\n3,no\n");
  shell.write("c.csv", "z,y\n1,yes\n2,no\n3,no\n");
  const std::string flags = " --target y --recipe plain -n 1 --epochs 1 ";
  shell.output_of("manyfit train a.csv" + flags + "--checkpoint state && manyfit train b.csv --first-id 1" + flags);
  CHECK_THAT(shell.run("manyfit merge a.safetensors b.safetensors --out both").err, mentions("different data"));
  CHECK_THAT(shell.run("manyfit merge a.safetensors --data b.csv --out both").err, mentions("other values"));
  CHECK_THAT(shell.run("manyfit train c.csv" + flags + "--checkpoint state --resume").err, mentions("other names"));
}

TEST_CASE("The parts of a job array merge into one run's model") {
  const Shell shell;
  shell.output_of(kJob + "--epochs 5 --out whole && " + kJob + "--epochs 5 -n 2 --out a && " + kJob +
                  "--epochs 5 -n 3 --first-id 2 --out b");
  CHECK_THAT(shell.output_of("manyfit merge b a --data small.csv --out merged"),
             mentions("Merged 5 members") && mentions("validation rows"));
  CHECK(shell.read("merged") == shell.read("whole"));
  CHECK(shell.run("manyfit merge a b --out a").status == 2);
}

TEST_CASE("Ranks make the model that one process makes, and one of them speaks") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const std::string job = kJob + "--epochs 8 ";
  shell.output_of(job + "--out alone --oof alone.csv");
  for (const int ranks : {2, 3, 8}) {
    CAPTURE(ranks);
    CHECK(lines_of(shell.output_of(on_ranks(ranks) + job + "--out shared --oof shared.csv --json")).size() == 1);
    CHECK(predictions_of(shell, "shared") == predictions_of(shell, "alone"));
    CHECK(shell.read("shared.csv") == shell.read("alone.csv"));
    CHECK(load(shell.path("shared")).devices().size() == static_cast<size_t>(ranks));
  }
}

TEST_CASE("A sweep decides over the members of all ranks") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const std::string job = std::string(
                              "manyfit sweep small.csv --target y --ignore id --devices cpu --hidden 6 --epochs 9 "
                              "--trials 9 --vary lr=log:1e-3:1e-1 --search ") +
                          GENERATE("halving", "pbt");
  shell.output_of(job + " --out alone --leaderboard alone.csv");
  shell.output_of(on_ranks(3) + job + " --out shared --leaderboard shared.csv");
  CHECK(shell.read("shared.csv") == shell.read("alone.csv"));
  CHECK(predictions_of(shell, "shared") == predictions_of(shell, "alone"));
}

TEST_CASE("A checkpoint goes on with another number of ranks") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const std::string job = kJob + "--recipe plain ";
  shell.output_of(job + "--epochs 10 --out alone");
  shell.output_of(on_ranks(3) + job + "--epochs 5 --checkpoint state --checkpoint-every 0");
  shell.output_of(on_ranks(2) + job + "--epochs 10 --checkpoint state --resume --out shared");
  CHECK(predictions_of(shell, "shared") == predictions_of(shell, "alone"));
}

TEST_CASE("A signal to any one rank stops them all, with a model") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const std::string split = GENERATE("members", "data");
  // The warning about the old checkpoint is the last thing before training.
  shell.write("rank.sh", R"(
    "$@" 2>err$OMPI_COMM_WORLD_RANK &
    if [ $OMPI_COMM_WORLD_RANK = 1 ]; then
      until grep -qs 'will be replaced' err0; do sleep 0.1; done
      sleep 1 && kill -USR1 $!
    fi
    wait $!)");
  shell.output_of(kJob + "--epochs 1 --checkpoint state --out /dev/null");
  const std::string old_state = shell.read("state");
  CHECK(
      shell.run(on_ranks(2) + "sh rank.sh " + kEndless + "--checkpoint state --checkpoint-every 3600 --split " + split)
          .status == 130);
  CHECK(load(shell.path("small.safetensors")).members() == 5);
  CHECK(shell.read("state") != old_state);
}

TEST_CASE("Trouble on one rank ends the job, with its cause") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const auto with_second_rank = [&](const std::string& command) {
    shell.write("rank.sh", "if [ $OMPI_COMM_WORLD_RANK = 1 ]; then " + command + "; else exec " + kEndless + "; fi");
    return shell.run(on_ranks(2) + "sh rank.sh");
  };
  shell.output_of("mkdir empty other && sed '$d' small.csv > other/small.csv");
  const Outcome missing = with_second_rank("cd empty; exec " + kEndless);
  CHECK(missing.status == 2);
  CHECK_THAT(missing.err, mentions("On rank 1") && mentions("small.csv"));
  CHECK_THAT(with_second_rank("cd other; exec " + kEndless).err, mentions("have different data"));
  const Outcome killed = with_second_rank("timeout -s KILL 2 " + kEndless);
  CHECK((killed.status != 0 && killed.status != 124));
  CHECK_FALSE(std::filesystem::exists(shell.path("small.safetensors")));
}

}  // namespace
}  // namespace manyfit::test
