#include <manyfit/ensemble.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/output/console.hpp"
#include "cli/output/groups.hpp"
#include "cli/output/reports.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

void run_evaluate(const Arguments& arguments) {
  const PredictOptions options = predict_options_from(arguments);
  const Ensemble model = load(arguments.text("model"));
  const Table table = model.read_labelled(arguments.paths("data"), read_options_from(arguments));
  const Evaluation scores = model.evaluate(table, options);
  if (arguments.is_on("json")) return print(scores.to_json() + "\n");
  print(describe_scores("On " + counted(scores.rows, "row"), scores) + describe_sizes(scores));
  print(describe_group_scores(scores, arguments.is_on("per_member")));
  if (arguments.is_on("per_member")) print("\n" + describe_member_scores(scores));
}

}  // namespace

Command evaluate_command() {
  const Flags own{
      {"interval", "Output", "LEVEL", "Whose coverage to report (default 0.9)"},
      {"per_member", "Output", "", "List the metrics of each member, and of every group. JSON always has them"}};
  return {.name = "evaluate",
          .summary = "Score the ensemble and its members on a table that has the targets",
          .operands = {model_operand(), data_operand()},
          .flags = concatenate(
              {own, threshold_flags(), output_flags(), labels_flags(), reading_flags(), predicting_flags()}),
          .examples = {{"The ensemble against its mean member", "houses.safetensors sold.csv"},
                       {"On arrays, for a script", "model.safetensors X.npy --labels y.npy --json"}},
          .run = run_evaluate};
}

}  // namespace manyfit::cli
