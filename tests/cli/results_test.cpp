// What the commands print, for scripts and for people.
#include <cmath>

#include <nlohmann/json.hpp>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

using Json = nlohmann::json;

Json json_of(const Shell& shell, const std::string& command) {
  return Json::parse(shell.output_of(command + " --json"));
}

TEST_CASE("train and inspect give one and the same JSON object") {
  const Shell shell;
  const Json model = json_of(shell, kTrain + "--target y --first-id 5 --lr 0.01 --valid 0.2 --test 0.1 --devices cpu");
  CHECK(json_of(shell, "manyfit inspect small.safetensors") == model);
  CHECK(model.at("rows") == 90);
  CHECK(model.at("task") == "regression");
  CHECK(model.at("targets") == Json::array({"y"}));
  CHECK(model.at("exact_coverage") == false);
  CHECK(model.at("engine") == "fused");
  CHECK(model.at("devices") == Json::array({"cpu:0"}));

  const Json& columns = model.at("columns");
  CHECK(columns.at(0).at("role") == "ignored");
  CHECK(columns.at(2).at("missing") == 6);
  CHECK(columns.at(3).at("type") == "category");
  CHECK(columns.at(3).at("distinct") == 3);
  CHECK(columns.at(4).at("name") == "y");
  CHECK(columns.at(4).at("role") == "target");
  CHECK(columns.at(4).at("min") < columns.at(4).at("mean"));
  CHECK(columns.at(4).at("max") > columns.at(4).at("mean"));

  REQUIRE(model.at("members").size() == 3);
  const Json& member = model.at("members").at(1);
  CHECK(member.at("id") == 6);
  CHECK(member.at("status") == "finished");
  CHECK(member.at("settings").at("lr") == 0.01);
  CHECK(member.at("epochs") == 5);
  CHECK(member.at("valid_loss") > 0);
  CHECK(member.at("share").get<double>() == Approx(1.0 / 3));
  for (const char* rows : {"valid", "test"}) {
    for (const char* metric : {"rmse", "mae", "r2", "nll"}) CHECK(model.at("metrics").at(rows).at(metric).is_number());
  }
}

TEST_CASE("JSON has the classes of every target") {
  const Shell shell;
  shell.write("two.csv", "x,wet,lit\n1,no,off\n2,yes,on\n3,no,on\n4,yes,off\n");
  const Json model = json_of(shell, "manyfit train two.csv --target wet,lit --recipe plain --epochs 1");
  CHECK(model.at("targets") == Json::array({"wet", "lit"}));
  CHECK(model.at("classes") == Json::parse(R"({"wet": ["no", "yes"], "lit": ["off", "on"]})"));
  CHECK(model.at("exact_coverage").is_null());
}

TEST_CASE("evaluate gives flat metrics, which agree with the predictions") {
  const Shell shell;
  shell.output_of(kTrain + "--target kind");
  const Json scores = json_of(shell, "manyfit evaluate small.safetensors small.csv");
  CHECK(scores.at("rows") == 90);
  for (const char* metric : {"log_loss", "auc", "ece"}) CHECK(scores.at("metrics").at(metric).is_number());

  const Json result = json_of(shell, "manyfit predict small.safetensors small.csv");
  const std::vector<std::string> truth = lines_of(shell.output_of("sed 1d small.csv | cut -d, -f6"));
  REQUIRE(result.at("rows") == truth.size());
  double right = 0;
  for (size_t row = 0; row < truth.size(); ++row) {
    const Json& prediction = result.at("predictions").at(row);
    right += prediction.at("kind") == truth[row] ? 1 : 0;
    CHECK(prediction.at("kind_p_high").get<double>() + prediction.at("kind_p_low").get<double>() == Approx(1));
  }
  CHECK(scores.at("metrics").at("accuracy").get<double>() == Approx(right / 90));
}

TEST_CASE("inspect shows how a table is read, and train mentions what was notable") {
  const Shell shell;
  shell.write("two.csv", "size;town\n1,5;Oslo\n2,5;Lima\n");
  const Json table = json_of(shell, "manyfit inspect two.csv");
  CHECK(table.at("rows") == 2);  // the header is no row
  CHECK(table.at("columns").at(0) ==
        Json{{"name", "size"}, {"type", "number"}, {"missing", 0}, {"mean", 2}, {"min", 1.5}, {"max", 2.5}});
  CHECK(table.at("columns").at(1).at("distinct") == 2);
  CHECK_THAT(table.at("guesses").dump(), mentions("--delimiter") && mentions("--decimal"));
  CHECK_THAT(shell.output_of("cat two.csv | manyfit inspect /dev/stdin"), mentions("2 rows") && mentions("semicolon"));
  CHECK_THAT(shell.run("manyfit train two.csv --target town --recipe plain").err, mentions("semicolon"));
}

TEST_CASE("devices lists the CPU, and checks its engines") {
  const Shell shell;
  const Json report = json_of(shell, "manyfit devices --check");
  CHECK(report.at("devices").at(0).at("name") == "cpu:0");
  CHECK(report.at("checks").size() >= 2);
  for (const Json& check : report.at("checks")) CHECK(check.at("deviation") <= check.at("tolerance"));
  CHECK_THAT(shell.output_of("manyfit devices"), mentions("cpu:0") && !mentions("passed"));
}

TEST_CASE("Results go to standard output, and nothing else does") {
  const Shell shell;
  const Outcome trained = shell.run(kTrain + "--target y --first-id 2 --valid 0.2 --quiet");
  CHECK_THAT(trained.out, mentions("3 members") && mentions("mean member") && mentions("18 validation rows"));
  CHECK_THAT(trained.err, Catch::Matchers::Equals(""));

  const std::string predict = "manyfit predict small.safetensors small.csv --per-member";
  const std::string csv = shell.output_of(predict);
  CHECK(lines_of(csv).size() == 91);
  CHECK(lines_of(csv).front() == "y,y_std,y_m2,y_m3,y_m4");
  CHECK(shell.output_of(predict + " --out predictions.csv").empty());
  CHECK(shell.read("predictions.csv") == csv);
}

TEST_CASE("A member that diverges is named, even under --quiet") {
  const Shell shell;
  const Outcome outcome = shell.run(kTrain + "--target y --first-id 42 --optimizer sgd --lr 0.01/1e6/0.01 --quiet");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, mentions("warning: ") && mentions("43"));
  CHECK_THAT(outcome.out, mentions("2 finished, 1 diverged"));
}

TEST_CASE("Columns are matched by name") {
  const Shell shell;
  shell.output_of(kTrain + "--target y --ignore colour,kind");
  shell.output_of("awk -F, '{ print $3 \",\" $2 }' small.csv > b_and_a.csv");
  CHECK(shell.output_of("manyfit predict small.safetensors b_and_a.csv") ==
        shell.output_of("manyfit predict small.safetensors small.csv"));
}

TEST_CASE("An empty cell and an array's NaN give the same prediction, which is not that of zero") {
  const Shell shell;
  shell.write_array("x.npy", "(4, 3)", {1, 5, 3, 2, 6, 1, 0, 8, 2, 3, 9, 0});
  shell.write_array("y.npy", "(4,)", {0.5, 1.5, 2.5, 3.5});
  shell.output_of("manyfit train x.npy --labels y.npy --recipe plain");
  shell.write_array("gap.npy", "(1, 3)", {1, std::nanf(""), 3});
  shell.write("gap.csv", "c1,c2,c3\n1,,3\n");
  shell.write("zero.csv", "c1,c2,c3\n1,0,3\n");

  const Outcome from_text = shell.run("manyfit predict x.safetensors gap.csv");
  CHECK(from_text.out == shell.output_of("manyfit predict x.safetensors gap.npy"));
  CHECK(from_text.out != shell.output_of("manyfit predict x.safetensors zero.csv"));
  CHECK_THAT(from_text.err, mentions("warning: ") && mentions("missing"));
}

TEST_CASE("Labels stay text: guarded in CSV unless asked otherwise, and as they are in JSON") {
  const Shell shell;
  shell.output_of(R"(sed -i.old 's/high$/=1+2/; s/low$/"say ""7"", twice"/' small.csv)");
  shell.output_of(kTrain + "--target kind --epochs 50 --lr 0.03");
  const std::string predict = "manyfit predict small.safetensors small.csv";
  const Outcome guarded = shell.run(predict);
  CHECK_THAT(guarded.out, mentions("\n'=1+2,"));
  CHECK_THAT(guarded.err, mentions("--no-formula-guard"));
  CHECK_THAT(shell.output_of(predict + " --no-formula-guard"), mentions("\n=1+2,"));

  const Json predictions = json_of(shell, predict).at("predictions");
  CHECK(predictions.at(1).at("kind") == R"(say "7", twice)");
  CHECK(predictions.at(2).at("kind") == "=1+2");
}

}  // namespace
TEST_CASE("predict gives each member's logits, and can keep the place of one that diverged") {
  const Shell shell;
  shell.output_of(kTrain + "--target kind --optimizer sgd --lr 0.01/1e30/0.01");
  const std::string predict = "manyfit predict small.safetensors small.csv ";
  CHECK_THAT(lines_of(shell.output_of(predict + "--per-member --logits")).at(0),
             mentions("kind_p_") && mentions("kind_m2_logit_") && !mentions("kind_m1_") && !mentions("kind_m2_p_"));
  const std::vector<std::string> all = lines_of(shell.output_of(predict + "--per-member --all-members"));
  CHECK_THAT(all.at(0), mentions("kind_m1_p_"));
  CHECK_THAT(all.at(1), mentions(",,"));
  CHECK_THAT(shell.output_of(predict + "--per-member --all-members --json"), mentions("null"));
  const Outcome alone = shell.run(predict + "--logits");
  CHECK(alone.status == 2);
  CHECK_THAT(alone.err, mentions("--logits needs --per-member"));
}

TEST_CASE("RMSprop, Nadam and an average pass through inspect, merge and --init") {
  const Shell shell;
  const std::string train = kTrain + "--target y --optimizer rmsprop/nadam --momentum 0.5 --average 0.9 ";
  CHECK_THAT(shell.run(train + "-n 4 --out whole").err, !mentions("no effect"));
  CHECK_THAT(shell.output_of("manyfit inspect whole --json"), mentions("rmsprop") && mentions("average"));
  CHECK_THAT(shell.run(train + "--optimizer rmsprop --beta1 0.5").err, mentions("--beta1 has no effect"));

  shell.output_of(train + "-n 1 --out first && " + train + "-n 3 --first-id 1 --out rest");
  shell.output_of("manyfit merge first rest --out merged");
  const auto predictions = [&](const std::string& model) {
    return shell.output_of("manyfit predict " + model + " small.csv --per-member | cut -d, -f3-");
  };
  CHECK(predictions("merged") == predictions("whole"));
  shell.output_of(train + "-n 4 --init whole --lr 0 --out same");
  CHECK(predictions("same") == predictions("whole"));
}

}  // namespace manyfit::test
