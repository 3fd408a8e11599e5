#include <algorithm>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/command_line.hpp>
#include <manyfit/devices.hpp>
#include <manyfit/sweep.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/saving.hpp"
#include "cli/commands/training_job.hpp"
#include "cli/output/console.hpp"
#include "cli/output/json.hpp"
#include "cli/output/leaderboard.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

/// The library knows the winner's options. How the data was read is known only here.
std::string winner_command(const Arguments& arguments, const Leaderboard& leaderboard) {
  std::vector<std::string> words{"manyfit", "train"};
  std::ranges::copy(source_of(arguments), std::back_inserter(words));
  std::ranges::copy(leaderboard.winner_arguments, std::back_inserter(words));
  words.insert(words.end(), {"--out", "winner.safetensors"});  // by default it would replace the sweep's model
  std::ranges::transform(words, words.begin(), detail::quoted_for_shell);
  return join(words, " ");
}

void report_sweep(const Arguments& arguments, const TrainedModel& trained, bool json) {
  const Leaderboard& leaderboard = trained.model.leaderboard();
  const std::string command = winner_command(arguments, leaderboard);
  if (const std::filesystem::path path = arguments.text("leaderboard"); !path.empty()) {
    detail::AtomicFile file(path);
    file.write(path.extension() == ".json" ? with_key(leaderboard.to_json(), "winner_command", command)
                                           : leaderboard.to_csv());
    file.commit();
  }
  if (json) return print(with_key(trained.model.to_json(), "winner_command", command));

  const bool changed_on_the_way = leaderboard.trials.front().lineage.size() > 1;
  print(describe_training(trained, describe_leaderboard(leaderboard)));
  print(changed_on_the_way ? "\nThis trains the best trial's last settings from the start:\n"
                           : "\nThis trains the best trial again:\n");
  print("  " + printable(command) + "\n");
}

void run_sweep(const Arguments& arguments) {
  const bool json = arguments.is_on("json");
  const TrainedModel trained = train_and_save(arguments, sweep);
  if (Ranks::rank() != 0) return;
  after_saving(trained.path, [&] {
    report_sweep(arguments, trained, json);
    raise_late_failure(trained.model);
  });
}

}  // namespace

Command sweep_command() {
  const Flags own{
      {"leaderboard", "Files", "FILE", "Write all trials, the best first, as CSV, or as JSON to a .json file"}};
  return {.name = "sweep",
          .summary = "Try many settings on every fold and seed, rank them, and keep the best mix",
          .operands = {data_operand()},
          .flags = concatenate({training_flags(), own}),
          .examples =
              {{"A grid, each point on 5 folds with 3 seeds",
                "houses.csv --target price --vary lr=0.001/0.01 --vary hidden=32/64,64 --folds 5 -n 3"},
               {"81 trials, cutting the poor ones short, and an untouched score",
                "houses.csv --target price --vary lr=log:1e-4:1e-1 --vary dropout=0:0.3 --search halving --trials 81 "
                "--test 0.2"},
               {"As many as fit in a minute",
                "houses.csv --target price --vary width=log:16:256 --vary depth=1:4 --trials 1000 --time-limit 60"}},
          .run = run_sweep,
          .spans_ranks = true};
}

}  // namespace manyfit::cli
