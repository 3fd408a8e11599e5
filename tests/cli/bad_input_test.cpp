// Bad input exits 2, names the cause, and loses nothing.
#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

struct Case {
  std::string command;
  std::vector<std::string> words;
};

void check_refusals(const Shell& shell, const std::vector<Case>& cases) {
  shell.write("earlier", "an earlier result");
  for (const auto& [command, words] : cases) {
    INFO(command);
    const Outcome outcome = shell.run(command);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    for (const std::string& word : words) CHECK_THAT(outcome.err, mentions("error: ") && mentions(word));
    CHECK(shell.read("earlier") == "an earlier result");
  }
}

const std::string kTrainY = kTrain + "--target y --out earlier ";

TEST_CASE("train refuses tables that it cannot use") {
  const Shell shell;
  shell.write("empty.csv", "");
  shell.write("names.csv", "a,y\n");
  shell.output_of("sed '19s/^18,[^,]*/18,12..5/' small.csv > typo.csv");
  check_refusals(shell, {{"manyfit train absent.csv --target y --out earlier", {"absent.csv"}},
                         {"manyfit train empty.csv --target y --out earlier", {"empty.csv"}},
                         {"manyfit train names.csv --target y --out earlier", {"names.csv", "rows"}},
                         {"manyfit train typo.csv --target y --out earlier", {"19", "'a'", "12..5"}},
                         {"manyfit train small.csv --out earlier", {"--target"}},
                         {"manyfit train small.csv --target color --out earlier", {"'color'", "colour"}},
                         {kTrainY + "--ignore height", {"'height'"}},
                         {kTrainY + "--valid absent.csv", {"absent.csv"}},
                         {kTrainY + "--test absent.csv", {"absent.csv"}}});
}

TEST_CASE("train refuses flags that make no sense") {
  const Shell shell;
  check_refusals(shell, {{kTrainY + "-n 0", {"--members", "0"}},
                         {kTrainY + "-n many", {"--members", "many"}},
                         {kTrainY + "--lr -1", {"--lr", "-1"}},
                         {kTrainY + "--lr nan", {"--lr", "nan"}},
                         {kTrainY + "--hidden 8,,8", {"--hidden", "8,,8"}},
                         {kTrainY + "--dropout 1", {"--dropout"}},
                         {kTrainY + "--valid 1.5", {"--valid", "1.5"}},
                         {kTrainY + "--activation rleu", {"rleu", "relu"}},
                         {kTrainY + "--devices abacus", {"abacus"}},
                         {kTrainY + "--delimiter ab", {"--delimiter", "ab"}},
                         {kTrainY + "--json=perhaps", {"--json", "perhaps"}},
                         {kTrainY + "--valid-labels y.npy", {"--valid X.npy"}},
                         {kTrainY + "--epoch 3", {"--epoch.", "Did you mean --epochs?"}},
                         {kTrainY + "--learning-rate 0.1", {"Did you mean --lr?"}},
                         {kTrainY + "--vary lr=0.1/0.2", {"--vary", "manyfit sweep"}},
                         {kTrainY + "--devices gpu", {"--devices cuda"}},
                         {"manyfit predict small.csv model", {"model first"}},
                         {kTrainY + "--epochs", {"--epochs needs a value"}},
                         {"manyfit train --target y", {"DATA is missing"}},
                         {"manyfit trian", {"'trian'", "--help"}},
                         {"manyfit devices all", {"'all'"}}});
}

TEST_CASE("A list with blanks or commas in the wrong place is refused with a spelling that works") {
  const Shell shell;
  const std::string train = kTrain + "--target y --out model ";
  const std::string sweep = "manyfit sweep small.csv --target y --recipe plain --epochs 1 -n 1 --folds 2 --out model ";
  const auto [start, wrong, right] = GENERATE_COPY(table<std::string, std::string, std::string>(
      {{train, "--hidden 8 8", "--hidden 8,8"},
       {train, "--hidden=8, 4, 2", "--hidden 8,4,2"},
       {train, "--ignore a b", "--ignore a,b"},
       {train, "--quantiles 0.2 0.8", "--quantiles 0.2,0.8"},
       {train, "--weight_decay 0 0.1", "--weight-decay 0/0.1"},
       {train, "--missing none 999", "--missing none --missing 999"},
       {sweep, "--vary lr=0.01 0.1 dropout=0/0.1", "--vary lr=0.01/0.1 --vary dropout=0/0.1"},
       {sweep, "--vary lr=0.01,0.1", "--vary lr=0.01/0.1"},
       {sweep, "--vary lr=0,01/0,1", "--vary lr=0.01/0.1"},
       {sweep, "--vary activation=relu,tanh", "--vary activation=relu/tanh"}}));
  check_refusals(shell, {{start + wrong, {"rite " + right + "\n"}}});
  CHECK(shell.run(start + right).status == 0);
}

TEST_CASE("A table may follow a list") {
  const Shell shell;
  CHECK(shell.run(kTrain + "--target y --hidden 8 small.csv").status == 0);
  check_refusals(shell, {{"manyfit train --target y absent.csv", {"Cannot open absent.csv"}},
                         {"manyfit train --target y --hidden 8 8 small.csv", {"--hidden 8,8\n"}}});
}

TEST_CASE("A faulty configuration file is refused with its line") {
  const Shell shell;
  shell.write("syntax.toml", "seed = 1\nlr = = 2\n");
  shell.write("unknown.toml", "seed = 1\n\nbatch = 2\n");
  shell.write("table.toml", "lr = { first = 1 }\n");
  shell.write("value.toml", "batch_size = 0.5\n");
  check_refusals(shell, {{kTrainY + "--config absent.toml", {"absent.toml"}},
                         {kTrainY + "--config syntax.toml", {"Line 2 of syntax.toml"}},
                         {kTrainY + "--config unknown.toml", {"Line 3", "'batch'", "batch_size"}},
                         {kTrainY + "--config table.toml", {"Line 1"}},
                         {kTrainY + "--config value.toml", {"--batch-size", "0.5"}}});
}

TEST_CASE("An output that cannot be written, or is an input, is refused before the work") {
  const Shell shell;
  shell.output_of(kTrain + "--target y --out model && cp small.csv valid.csv && ln -s small.csv link");
  const std::string table = shell.read("small.csv");
  const std::string model = shell.read("model");
  const std::string endless = kTrain + "--target y --epochs 2000000000 ";
  check_refusals(shell, {{endless + "--out absent/model", {"absent"}},
                         {endless + "--out .", {"folder"}},
                         {endless + "--out ./small.csv", {"small.csv"}},
                         {endless + "--out valid.csv", {"valid.csv", ".safetensors"}},
                         {endless + "--out model.onnx", {".safetensors", "export"}},
                         {endless + "--folds 2 --oof oof.npy", {"oof.npy", ".csv"}},
                         {"manyfit predict model small.csv --out new.parquet", {"new.parquet", ".csv"}},
                         {endless + "--out link", {"link"}},
                         {endless + "--valid valid.csv --out valid.csv", {"valid.csv"}},
                         {"manyfit predict model small.csv --out small.csv", {"small.csv"}},
                         {"manyfit predict model small.csv --out model", {"model"}}});
  CHECK(shell.read("small.csv") == table);
  CHECK(shell.read("valid.csv") == table);
  CHECK(shell.read("model") == model);
}

TEST_CASE("The commands that use a model refuse a damaged one, and data that does not fit it") {
  const Shell shell;
  shell.output_of(kTrain + "--target y --ignore kind --out model");
  const std::string model = shell.read("model");
  shell.write("cut_header", model.substr(0, 100));
  shell.write("cut_weights", model.substr(0, model.size() - 4));
  shell.write("no_b.csv", "a,colour\n1,red\n");
  shell.write("no_y.csv", "a,b,colour\n1,2,red\n");
  shell.write("text.csv", "a,b,colour\n1,2,red\n1,two,red\n");
  check_refusals(shell, {{"manyfit predict absent small.csv --out earlier", {"absent"}},
                         {"manyfit predict cut_header small.csv --out earlier", {"cut_header"}},
                         {"manyfit predict cut_weights small.csv --out earlier", {"cut_weights"}},
                         {"manyfit predict small.csv model --out earlier", {"small.csv"}},
                         {"manyfit predict model no_b.csv --out earlier", {"'b'"}},
                         {"manyfit predict model text.csv --out earlier", {"3", "'b'", "two"}},
                         {"manyfit predict model", {"DATA is missing"}},
                         {"manyfit evaluate model no_y.csv", {"'y'"}},
                         {"manyfit evaluate cut_weights small.csv", {"cut_weights"}},
                         {"manyfit inspect cut_header", {"cut_header"}},
                         {"manyfit inspect absent", {"absent"}}});
}

TEST_CASE("A failure to write exits 1, and leaves the earlier file whole") {
  const Shell shell;
  shell.output_of(kTrain + "--target y --out model");
  const std::string model = shell.read("model");

  const Outcome saving = shell.run("ulimit -f 8; " + kTrain + "--target y --hidden 200 --out model");
  CHECK(saving.status == 1);
  CHECK_THAT(saving.err, mentions("Cannot write model") && mentions("could not be saved in"));
  CHECK(shell.read("model") == model);

  const Outcome printing = shell.run("ulimit -f 1; manyfit predict model small.csv > predictions.csv");
  CHECK(printing.status == 1);
  CHECK_THAT(printing.err, mentions("standard output"));
}

}  // namespace
}  // namespace manyfit::test
