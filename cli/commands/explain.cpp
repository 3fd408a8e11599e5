#include <algorithm>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/file_names.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/error.hpp>
#include <manyfit/explain.hpp>
#include <manyfit/export.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/output/console.hpp"
#include "cli/output/explanation.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

ExplainOptions explain_options_from(const Arguments& arguments) {
  const Options given = options_from(arguments);
  return {.features = columns_from(arguments, "features"),
          .rows = count_from(arguments, "rows"),
          .shuffles = count_from(arguments, "shuffles"),
          .seed = given.seed,
          .devices = given.devices,
          .engine = given.engine,
          .threads = given.threads};
}

void run_explain(const Arguments& arguments) {
  std::vector<std::string> warnings;
  ExplainOptions options = explain_options_from(arguments);
  options.notify = [&](const std::string& warning) { warnings.push_back(warning); };
  const std::string report = arguments.text("out");
  if (arguments.has("out")) {
    std::vector<std::filesystem::path> inputs = arguments.paths("data");
    inputs.emplace_back(arguments.text("model"));
    detail::check_report_name(report);
    detail::check_writable(report, inputs);
  }
  const Ensemble model = load(arguments.text("model"));
  const Table table = detail::read_with_any_targets(model, arguments.paths("data"), read_options_from(arguments));
  const Explanation explanation = explain(model, table, options);
  for (const std::string& warning : warnings) {
    // The text for people ends with the notes.
    if (arguments.is_on("json") || std::ranges::count(explanation.notes, warning) == 0) warn(warning);
  }
  if (arguments.has("out")) export_model(model, report, {.explanation = explanation});
  if (arguments.is_on("json")) return print(explanation.to_json() + "\n");
  print(describe_explanation(explanation));
  if (arguments.has("out")) print("\nSaved " + printable(report) + "\n");
}

}  // namespace

Command explain_command() {
  const std::string group = "Explanation";
  const Flags own{{.name = "features",
                   .group = group,
                   .value = "A,B",
                   .help = "Only these columns",
                   .adds_up = true,
                   .has_commas = true,
                   .takes_columns = true},
                  {"rows", group, "N", "Draw at most this many rows (default: as many as some seconds allow)"},
                  {"shuffles", group, "N", "Shuffle each feature this often (default: 1 to 10, by the same rule)"},
                  {"seed", group, "S", "Of the sample and the shuffles (default 0)"},
                  {"out", "Output", "FILE.html", "Write the model's report, with the plots of this explanation", 'o'}};
  return {.name = "explain",
          .summary = "Show which columns matter to a model, and how its prediction depends on each",
          .operands = {model_operand(), data_operand()},
          .flags = concatenate({own, output_flags(), labels_flags(), reading_flags(), predicting_flags()}),
          .examples = {{"On rows that the model was not trained on", "houses.safetensors sold.csv"},
                       {"With plots, to read in a browser", "houses.safetensors sold.csv --out houses.html"},
                       {"Two columns, for a script", "houses.safetensors sold.csv --features area,district --json"}},
          .run = run_explain};
}

}  // namespace manyfit::cli
