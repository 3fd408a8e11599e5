#include "cli/commands/training_job.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include <fmt/format.h>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/own_code.hpp>
#include <manyfit/devices.hpp>
#include <manyfit/error.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/one_job.hpp"
#include "cli/commands/saving.hpp"
#include "cli/output/console.hpp"
#include "cli/output/groups.hpp"
#include "cli/output/progress_bar.hpp"
#include "cli/output/reports.hpp"
#include "cli/output/text.hpp"
#include "cli/signals.hpp"

namespace manyfit::cli {
namespace {

namespace fs = std::filesystem;

fs::path default_model_path(const fs::path& data) {
  fs::path name = fs::absolute(data).lexically_normal();
  if (!name.has_filename()) name = name.parent_path();
  if (name.extension() == ".gz") name.replace_extension();
  return (data == "-" || name.stem().empty() ? "model" : name.stem().string()) + ".safetensors";
}

void set_reading(HeldOut& rows, const std::string& flag, const Arguments& arguments) {
  const std::string labels = flag + "_labels";
  if (rows.file.empty() && arguments.has(labels)) {
    throw InputError(fmt::format("{} needs the rows that it labels: give {} X.npy too.", detail::flag_of(labels),
                                 detail::flag_of(flag)));
  }
  rows.read_options = read_options_from(arguments, labels);
  for (const fs::path& data : arguments.paths("data")) {
    if (std::error_code absent; Ranks::rank() == 0 && fs::equivalent(data, rows.file, absent)) {
      warn(fmt::format("{} names the training table, so its scores say nothing of new rows.", detail::flag_of(flag)));
    }
  }
}

std::vector<fs::path> inputs_of(const Arguments& arguments, const Options& options) {
  std::vector<fs::path> inputs = arguments.paths("data");
  for (const Flag& flag : concatenate({labels_flags(), held_out_labels_flags()}))
    inputs.emplace_back(arguments.text(flag.name));
  inputs.emplace_back(arguments.text("config"));
  inputs.insert(inputs.end(), {options.valid.file, options.test.file, options.calibration.file, options.init});
  for (const std::string& network : detail::stack_files(options)) inputs.emplace_back(network);
  std::erase(inputs, fs::path());
  return inputs;
}

void check_outputs(std::vector<fs::path> outputs, const std::vector<fs::path>& inputs) {
  outputs.erase(std::remove(outputs.begin() + 1, outputs.end(), fs::path()), outputs.end());
  std::set<fs::path> seen;
  for (const fs::path& output : outputs) {
    if (output == "-") throw InputError("Standard output is for the summary, so each file needs a name, not '-'.");
    detail::check_writable(output, inputs);
    std::error_code nameless;  // as the pipe behind /dev/stdout is
    const fs::path real = fs::weakly_canonical(fs::absolute(output), nameless);
    if (!seen.insert(nameless ? output : real).second && !fs::is_character_file(output)) {
      throw InputError(
          fmt::format("Two results would be written to {}. Give each a name of its own.", output.string()));
    }
  }
}

/// A table on standard output must be all that is there.
void yield_standard_output(const Arguments& arguments, std::string_view flag) {
  if (!is_standard_output(arguments.text(flag))) return;
  if (arguments.is_on("json")) {
    throw InputError(
        fmt::format("{0} and --json would both write to standard output. Give {0} a file.", detail::flag_of(flag)));
  }
  print_to_standard_error();
}

/// They come before training, when a wrong one has cost nothing yet.
void note_guesses(const Table& table, const Options& options) {
  std::vector<std::string> ignored = options.ignore;
  if (options.id) ignored.push_back(*options.id);
  constexpr size_t kMost = 6;
  size_t count = 0;
  for (const Guess& guess : table.guesses()) {
    const bool matters = guess.notable && std::ranges::find(ignored, guess.column) == ignored.end();
    if (matters && ++count <= kMost) note(describe_guess(guess));
  }
  if (count > kMost) note(fmt::format("'manyfit inspect DATA' shows these guesses and {} more", count - kMost));
}

Ensemble train_with_progress(Table table, const Options& options, const Trainer& trainer, bool quiet) {
  ProgressBar bar;
  Callbacks callbacks;
  if (Ranks::rank() == 0) callbacks.notify = warn;
  if (!quiet) callbacks.progress = [&](const Progress& progress) { bar.show(progress); };
  // Until the trainer first asks, nothing is worth saving over an earlier model.
  callbacks.should_stop = [quiet] {
    defer_interruptions();
    if (interrupted() && !quiet) note("stopping and saving");
    return interrupted();
  };
  return trainer(std::move(table), options, callbacks);
}

}  // namespace

Flags training_flags() {
  return concatenate({
      option_flags(),
      labels_flags(),
      held_out_labels_flags(),
      reading_flags(),
      {{"out", "Files", "MODEL", "Where the model goes. By default DATA's stem with .safetensors, in this folder", 'o'},
       {"config", "Files", "FILE.toml", "Settings by their flags' names, such as batch_size = 32. Flags override it"}},
      output_flags(),
  });
}

std::vector<std::string> source_of(const Arguments& arguments) {
  std::vector<std::string> words;
  for (const std::string& data : arguments.all("data"))
    words.push_back(data.starts_with('-') && data != "-" ? "./" + data : data);
  for (const Flag& flag : concatenate({labels_flags(), held_out_labels_flags(), reading_flags()})) {
    if (flag.value.empty()) {
      if (arguments.is_on(flag.name)) words.push_back(detail::flag_of(flag.name));
      continue;
    }
    for (const std::string& value : arguments.all(flag.name))
      words.insert(words.end(), {detail::flag_of(flag.name), value});
  }
  return words;
}

TrainedModel train_and_save(const Arguments& arguments, const Trainer& trainer) {
  const auto start = std::chrono::steady_clock::now();
  const bool quiet = arguments.is_on("quiet");
  Options options = options_from(arguments);
  options.source = source_of(arguments);
  set_reading(options.valid, "valid", arguments);
  set_reading(options.test, "test", arguments);
  set_reading(options.calibration, "calibration", arguments);
  const fs::path path =
      arguments.has("out") ? fs::path(arguments.text("out")) : default_model_path(arguments.all("data").front());
  if (Ranks::size() > 1) require_same_model_path(path);
  const bool speaks = Ranks::rank() == 0;
  if (speaks) {
    check_outputs({path, options.oof, options.checkpoint, arguments.text("leaderboard")},
                  inputs_of(arguments, options));
    for (const char* flag : {"oof", "leaderboard"}) yield_standard_output(arguments, flag);
  }
  check_model_path(path);

  if (Ranks::size() > 1 && std::ranges::count(arguments.all("data"), "-") > 0)
    throw InputError("Standard input reaches only one rank. Save the table to a file that all can read.");
  if (speaks && !quiet && options.resume && !options.checkpoint.empty()) {
    const bool has_one = fs::is_regular_file(options.checkpoint) && !fs::is_empty(options.checkpoint);
    note((has_one ? "going on from " : "starting afresh, as there is no checkpoint in ") + options.checkpoint.string());
  }

  Table table = read_data(arguments);
  if (speaks) note_guesses(table, options);
  const Ensemble model = train_with_progress(std::move(table), options, trainer, quiet || !speaks);
  defer_interruptions();
  if (speaks) save_somewhere(model, path);
  if (Ranks::size() > 1) spread_interruption();  // only now, since a launcher may already have killed a rank
  if (speaks && interrupted())
    warn(fmt::format("Interrupted: {} holds the members as far as they came.", path.string()));
  return {model, path, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
}

std::string describe_training(const TrainedModel& trained, const std::string& trials) {
  const Ensemble& model = trained.model;
  return fmt::format("Trained {} on a table of {} in {}.\n\n{}{}{}{}\nSaved {}\n",
                     counted(members_begun(model), "member"), counted(model.rows(), "row"), duration(trained.seconds),
                     describe_model(model), trials, describe_training_scores(model),
                     describe_training_of_groups(model, false), printable(trained.path.string()));
}

}  // namespace manyfit::cli
