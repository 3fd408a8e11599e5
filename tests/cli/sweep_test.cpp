#include <nlohmann/json.hpp>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

using nlohmann::json;

const std::string kSweep = "manyfit sweep small.csv --recipe plain --epochs 5 --hidden 8 --ignore id --target y ";

TEST_CASE("A sweep prints a leaderboard, and a command that trains the winner again") {
  const Shell shell;
  shell.output_of(R"(sed "1s/,y,/,it's \$y,/; s/,/;/g; 1s/it's/&,/" small.csv > 'odd name.csv')");
  const std::string sweep =
      R"(manyfit sweep 'odd name.csv' --delimiter ';' --target "it's\, \$y" --epochs 5 --vary lr=0.0001/0.01 )"
      "--vary hidden=4/6,6 --folds 3 -n 2 --keep best --out sweep.safetensors";
  const std::string printed = shell.output_of(sweep);
  CHECK_THAT(printed, mentions("4 trials (grid), ranked by rmse") && mentions("6 members each") &&
                          mentions("used for selecting"));

  shell.output_of(lines_of(printed).back());
  CHECK(shell.output_of("manyfit predict winner.safetensors 'odd name.csv' --per-member") ==
        shell.output_of("manyfit predict sweep.safetensors 'odd name.csv' --per-member"));
  CHECK_THAT(shell.output_of("manyfit inspect sweep.safetensors"), mentions("4 trials (grid)"));
}

TEST_CASE("The leaderboard is the same as CSV, as JSON and in the result") {
  const Shell shell;
  const std::string sweep = kSweep + "--vary hidden=4/6,6 --vary lr=log:1e-3:1e-1 --trials 5 ";
  const json result = json::parse(shell.output_of(sweep + "--json --leaderboard board.csv"));
  shell.output_of(sweep + "--leaderboard board.json");
  CHECK(json::parse(shell.read("board.json"))["trials"] == result["trials"]);
  CHECK(result["members"].size() == 5);

  const std::vector<std::string> lines = lines_of(shell.read("board.csv"));
  REQUIRE(lines.size() == 6);
  CHECK(lines[0] == "rank,trial,hidden,lr,score,std,status,epochs_trained,first_id,members,share");
  CHECK(lines[1].starts_with("1," + result["trials"][0]["trial"].dump() + ","));
}

TEST_CASE("A sweep from a configuration file keeps the order of its settings") {
  const Shell shell;
  shell.write("sweep.toml", "keep = 'all'\n[vary]\nlr = [0.001, 0.01]\nhidden = [[4], [5, 5]]\ndropout = '0:0.2:2'\n");
  shell.output_of(kSweep + "--config sweep.toml -o from_file");
  shell.output_of(kSweep + "--keep all --vary lr=0.001/0.01 --vary hidden=4/5,5 --vary dropout=0/0.2 -o from_flags");
  CHECK(shell.output_of("manyfit inspect from_file --json") == shell.output_of("manyfit inspect from_flags --json"));
}

TEST_CASE("--oof has a row for each row of the table, and never replaces another file of the job") {
  const Shell shell;
  const Outcome outcome = shell.run(kTrain + "--target kind --folds 2 --time-order --oof oof.csv");
  const std::vector<std::string> lines = lines_of(shell.read("oof.csv"));
  REQUIRE(lines.size() == 91);
  CHECK(lines[0] == lines_of(shell.output_of("manyfit predict small.safetensors small.csv"))[0]);
  CHECK(lines[30].find_first_not_of(',') == std::string::npos);
  CHECK(lines[31].find_first_not_of(',') == 0);
  CHECK_THAT(outcome.err, mentions("30 of the 90 rows"));

  for (const char* taken : {"small.csv", "./small.safetensors"}) {
    CHECK(shell.run(kTrain + "--target y --folds 2 --oof " + taken).status == 2);
  }
}

}  // namespace
}  // namespace manyfit::test
