#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/error.hpp>
#include <manyfit/export.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/output/console.hpp"
#include "cli/output/json.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

void run_export(const Arguments& arguments) {
  if (!arguments.has("out")) throw InputError("Name the file with --out, ending in .onnx, .h, .npz, .ipynb or .html.");
  const std::string path = arguments.text("out");
  const std::vector<std::filesystem::path> inputs = arguments.paths("model");
  detail::check_writable(path, inputs);
  export_model(load(inputs.front()), path,
               {.model_file = inputs.front(),
                .interval = predict_options_from(arguments).interval,
                .uncertainty = arguments.is_on("uncertainty")});
  print(arguments.is_on("json") ? written_json(path) : "Saved " + printable(path) + "\n");
}

}  // namespace

Command export_command() {
  const Flags own{
      {"out", "Output", "FILE", "Its extension chooses: .onnx, .h, .npz, .ipynb or .html", 'o'},
      {"interval", "Output", "LEVEL", "In .onnx and .h, add a conformal interval, or a set of classes"},
      {"uncertainty", "Output", "", "In .onnx and .h, add the parts of the spread, or entropy and mutual information"}};
  return {.name = "export",
          .summary = "Write a model as ONNX, a C header, NumPy arrays, a notebook or a report",
          .operands = {model_operand()},
          .flags = concatenate({own, output_flags()}),
          .examples = {{"For ONNX Runtime", "houses.safetensors --out houses.onnx"},
                       {"For C and C++, with bounds that nine rows in ten stay within",
                        "houses.safetensors --out houses.h --interval 0.9"},
                       {"A report to read in a browser", "houses.safetensors --out houses.html"}},
          .run = run_export};
}

}  // namespace manyfit::cli
