#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/file_names.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/ensemble.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/output/console.hpp"
#include "cli/output/json.hpp"

namespace manyfit::cli {
namespace {

using Write = std::function<void(std::string_view)>;

void write_csv(const Ensemble& model, const Arguments& arguments, bool guard_formulas, const Write& write) {
  PredictOptions options = predict_options_from(arguments);
  options.uncertainty = arguments.is_on("uncertainty");
  options.per_member = arguments.is_on("per_member");
  options.logits = arguments.is_on("logits");
  options.all_members = arguments.is_on("all_members");
  options.no_formula_guard = !guard_formulas;
  ReadOptions reading = read_options_from(arguments);
  reading.id = arguments.text("id");
  model.predict_csv(arguments.paths("data"), write, options, reading);
}

void print_json(const Ensemble& model, const Arguments& arguments) {
  std::vector<std::string> label_columns{arguments.has("id") ? arguments.text("id") : detail::id_of(model)};
  for (const std::string& target : model.targets()) {
    if (model.task() == Task::classification) label_columns.insert(label_columns.end(), {target, target + "_set"});
  }
  PredictionJson json(label_columns);
  write_csv(model, arguments, false, [&](std::string_view csv) { print(json.convert(csv)); });
  print(json.finish());
}

void run_predict(const Arguments& arguments) {
  const bool json = arguments.is_on("json");
  const bool guard_formulas = !arguments.is_on("no_formula_guard");
  const Ensemble model = load(arguments.text("model"));
  if (!arguments.has("out") || arguments.text("out") == "-") {
    return json ? print_json(model, arguments) : write_csv(model, arguments, guard_formulas, print_data);
  }

  const std::string path = arguments.text("out");
  std::vector<std::filesystem::path> inputs = arguments.paths("data");
  inputs.emplace_back(arguments.text("model"));
  detail::check_writable(path, inputs);
  detail::check_csv_name(path);
  detail::AtomicFile file(path);
  write_csv(model, arguments, guard_formulas, [&](std::string_view csv) { file.write(csv); });
  file.commit();
  if (json) print(written_json(path));
}

}  // namespace

Command predict_command() {
  const Flags own{
      {"out", "Output", "FILE", "Write the CSV there, whole or not at all, instead of to standard output", 'o'},
      {"id", "Output", "COLUMN", "Copy this column first into the output, as it is spelled. By default training's"},
      {"interval", "Output", "LEVEL",
       "Add a conformal interval, or a set of classes, that covers this fraction of rows"},
      {"uncertainty", "Output", "",
       "Split the spread into disagreement and noise; for classes, add entropy and mutual information"},
      {"per_member", "Output", "", "Add each member's own prediction"},
      {"logits", "Output", "", "With --per-member, logits in place of each member's probabilities"},
      {"all_members", "Output", "", "With --per-member, empty columns for members that diverged or were not kept"},
      {"no_formula_guard", "Output", "", "Put no apostrophe before text that a spreadsheet would run, such as =1+2"}};
  return {
      .name = "predict",
      .summary = "Write a model's predictions as CSV, one row for each row of a table",
      .operands = {model_operand(), data_operand()},
      .flags = concatenate({own, threshold_flags(), output_flags(), reading_flags(), predicting_flags()}),
      .examples = {{"Columns are matched by name", "houses.safetensors new.csv"},
                   {"With bounds that nine rows in ten stay within", "houses.safetensors new.csv --interval 0.9"},
                   {"Every member's answer, into a file", "houses.safetensors new.csv --per-member --out prices.csv"}},
      .run = run_predict};
}

}  // namespace manyfit::cli
