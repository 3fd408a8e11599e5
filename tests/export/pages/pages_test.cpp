// What needs neither a browser nor Python.
#include <fstream>
#include <sstream>

#include <manyfit/export.hpp>

#include "ensemble/export/pages/axis.hpp"
#include "ensemble/export/pages/command.hpp"
#include "ensemble/export/pages/html.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/io/cells/printable.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

std::string exported(const Ensemble& model, const std::string& name, const ExportOptions& options = {}) {
  const TemporaryFile file(name);
  export_model(model, file.path, options);
  std::stringstream text;
  text << std::ifstream(file.path).rdbuf();
  return text.str();
}

std::string command_of(const Ensemble& model) {
  std::string command;
  for (const std::string& line : pages::reproduction_of(model_of(model)).lines)
    command +=
        line.ends_with('\\') ? line.substr(0, line.size() - 2) : line.substr(line.starts_with(' ') ? 1 : 0) + "\n";
  return command;
}

}  // namespace

TEST_CASE("text is escaped on its way into markup, and markup is not") {
  using pages::Html;
  CHECK(Html("<p>{}{}</p>", "<a {} '&\">", Html("<br>")).markup() == "<p>&lt;a {} &#39;&amp;&quot;&gt;<br></p>");
  CHECK(printable("é\n\x1b\xff\xe2\x80\xae") == R"(é\n\x1b\xff\xe2\x80\xae)");
  CHECK(printable("äbcdefghijklmnö", 8) == "äbcde…mnö");
}

TEST_CASE("numbers are written for people") {
  CHECK(pages::figure(-1234567.8) == "-1,234,568");
  CHECK(pages::figure(0.012345678) == "0.01235");
  CHECK(pages::figure(999.96) == "1000");
  CHECK(pages::figure(NAN) == "–");
  CHECK(pages::percent(0.9999) == "99.9%");
  CHECK(pages::percent(0.0001) == "0.01%");
}

TEST_CASE("any values make an axis with a few ticks that differ") {
  const auto values = GENERATE(std::vector<double>{}, std::vector{0.0}, std::vector{-7.0, -7.0}, std::vector{0.3, 0.9},
                               std::vector{1e9, 1e9 + 100}, std::vector{1e-9, 1e7}, std::vector{-1e308, 1e308},
                               std::vector{5e-324, 1e308}, std::vector{0.0, 5e-324});
  const pages::Axis axis = pages::Axis::around(values, 10);
  const auto& ticks = axis.ticks();
  INFO((values.empty() ? 0 : values.back()));
  CHECK((!ticks.empty() && ticks.size() <= 7));
  CHECK(std::ranges::adjacent_find(ticks, {}, &pages::Axis::Tick::label) == ticks.end());
  for (const double value : values) CHECK((axis.place(value) >= 0 && axis.place(value) <= 1));
}

TEST_CASE("a report has the scores of its model, whether that was saved or not") {
  Options options = GENERATE(quick(), classifying(quick()));
  options.test = 0.25;
  const Ensemble model = train(make_table(200), options);
  const std::string report = exported(model, "report.html");
  CHECK(report == exported(reloaded(model), "report.html"));
  CHECK_THAT(report, mentions("On 50 test rows, which were used neither for training nor for selecting"));
  for (const auto& [name, value] : model.evaluations().at("test").metrics.named())
    CHECK_THAT(report, mentions("<b>" + pages::figure(value) + "</b>"));
}

TEST_CASE("a report says what flatters its score") {
  Options options = quick();
  CHECK_THAT(exported(train(make_table(60), options), "report.html"), mentions("trained on these rows"));
  options.folds = 2;
  options.patience = 5;
  CHECK_THAT(exported(train(make_table(60), options), "report.html"),
             mentions("used for selecting each member") && mentions("about 2 of the 4"));
}

TEST_CASE("a table that was in memory gets a stand-in, and a study the command of its best trial") {
  Options options = quick();
  options.members = 1;
  Study study(make_table(60), options);
  study.run({{{"lr", 1e-7}}, {{"lr", 0.02}}});
  const Ensemble model = study.finish();
  CHECK_THAT(command_of(model),
             mentions("manyfit train table.csv --target y") && mentions("--first-id 1") && mentions("--lr 0.02"));
  CHECK_THAT(exported(model, "a.ipynb", {.model_file = "m.safetensors"}),
             mentions("does not name its table") && mentions("only the best"));
}

TEST_CASE("a notebook needs its model's file") {
  CHECK_THROWS_WITH(exported(train(make_table(30), quick()), "a.ipynb"), mentions("Save the model first"));
}

}  // namespace manyfit::test
