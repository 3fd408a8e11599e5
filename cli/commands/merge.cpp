#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/ensemble.hpp>
#include <manyfit/error.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/saving.hpp"
#include "cli/output/console.hpp"
#include "cli/output/reports.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

Table read_as_in_training(const Arguments& arguments, const Ensemble& model) {
  ReadOptions options = read_options_from(arguments);
  options.categorical = model.options().categorical;
  options.ignore = model.options().ignore;
  options.id = model.options().id.value_or("");
  return detail::read_table_for(model, arguments.paths("data"), options);
}

void run_merge(const Arguments& arguments) {
  if (!arguments.has("out")) throw InputError("Name the merged model with --out FILE.");
  const std::string path = arguments.text("out");
  std::vector<std::filesystem::path> inputs = arguments.paths("data");
  std::vector<Ensemble> parts;
  for (const std::filesystem::path& part : arguments.paths("model")) {
    inputs.push_back(part);
    parts.push_back(load(part));
  }
  if (arguments.has("labels")) inputs.emplace_back(arguments.text("labels"));
  detail::check_writable(path, inputs);
  check_model_path(path);
  const bool json = arguments.is_on("json");

  MergeOptions options{.read_options = read_options_from(arguments), .notify = warn};
  options.read_options.labels.clear();
  if (arguments.has("data")) options.data = read_as_in_training(arguments, parts.front());
  const Ensemble model = merge(parts, options);
  save_somewhere(model, path);
  after_saving(path, [&] {
    if (json) return print(model.to_json() + "\n");
    print("Merged " + counted(model.members(), "member") + ".\n\n" + describe_model(model) +
          describe_training_scores(model) + "\nSaved " + printable(path) + "\n");
  });
}

}  // namespace

Command merge_command() {
  const Flags own{{"out", "Files", "MODEL", "Where the merged model goes", 'o'},
                  {"data", "Files", "DATA",
                   "The training table, to work out calibration and metrics again. It can be repeated", 0, true}};
  return {.name = "merge",
          .summary = "Join members that were trained apart, with --first-id",
          .operands = {{"model", "Model files", true}},
          .flags = concatenate({own, output_flags(), labels_flags(), reading_flags()}),
          .examples = {{"The model that one run would have made",
                        "part-*.safetensors --data houses.csv --out houses.safetensors"}},
          .run = run_merge};
}

}  // namespace manyfit::cli
