#include "cli/program.hpp"

#include <chrono>
#include <cstdlib>
#include <new>
#include <optional>
#include <thread>
#include <typeinfo>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/messages.hpp>
#include <manyfit/devices.hpp>
#include <manyfit/error.hpp>
#include <manyfit/version.hpp>

#include "cli/arguments/config_file.hpp"
#include "cli/arguments/flags.hpp"
#include "cli/arguments/help.hpp"
#include "cli/arguments/parser.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/one_job.hpp"
#include "cli/exit_status.hpp"
#include "cli/output/console.hpp"
#include "cli/signals.hpp"

namespace manyfit::cli {
namespace {

/// It waits for the other ranks, so all that one rank can find wrong with its arguments comes first.
void join_ranks(const Command& command, const Arguments& arguments, std::optional<Ranks>& ranks) {
  options_from(arguments);
  read_options_from(arguments);
  setenv("UCX_DEBUG_SIGNO", "0", 0);  // or UCX swallows SIGHUP while the rank waits
  ranks.emplace();
  handle_signals();  // MPI may have taken some
  require_same_command(command, arguments);
}

void run_command(const Command& command, const std::vector<std::string>& words, std::optional<Ranks>& ranks) {
  Arguments arguments = parse(command, words);
  if (arguments.is_on("help")) return print(help(command));
  if (arguments.has("config")) add_config_file(arguments.text("config"), command, arguments);
  require_operands(command, arguments);
  if (command.spans_ranks) join_ranks(command, arguments, ranks);
  command.run(arguments);
}

void dispatch(const std::vector<std::string>& words, std::optional<Ranks>& ranks) {
  const std::vector<Command> commands{train_command(),    sweep_command(),   predict_command(),
                                      evaluate_command(), explain_command(), inspect_command(),
                                      export_command(),   merge_command(),   devices_command()};
  if (words.empty()) return print(overview(commands));
  const std::string& first = words.front();
  if (first == "--version") return print("manyfit " + version() + "\n");
  if (first == "help" || first == "--help" || first == "-h") {
    return print(words.size() > 1 ? help(find_command(commands, words[1])) : overview(commands));
  }
  run_command(find_command(commands, first), {words.begin() + 1, words.end()}, ranks);
}

/// The other ranks would wait for this one for ever, so it ends them.
ExitStatus give_up(ExitStatus status, const std::string& cause) {
  // Most errors strike all ranks, and the first can say it for them.
  if (Ranks::rank() > 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  report_error(Ranks::rank() > 0 ? "On rank " + std::to_string(Ranks::rank()) + ": " + cause : cause);
  if (Ranks::size() > 1) Ranks::abort(status);
  return status;
}

ExitStatus dispatch_and_report(const std::vector<std::string>& words) {
  std::optional<Ranks> ranks;
  try {
    dispatch(words, ranks);
    return kDone;
  } catch (const ClosedPipe&) {
    return kDone;
  } catch (const InputError& error) {
    return give_up(kBadInput, error.what());
  } catch (const std::bad_alloc& error) {
    const bool says_more = typeid(error) != typeid(std::bad_alloc);  // as a GPU's does
    return give_up(kFailed,
                   says_more ? error.what() : "Out of memory: try fewer members, a smaller network or --memory-limit.");
  } catch (const std::exception& error) {
    return give_up(kFailed, error.what());
  }
}

}  // namespace

int run_program(const std::vector<std::string>& words) {
  detail::spell_settings_with(detail::as_flag);
  occupy_closed_streams();
  handle_signals();
  const ExitStatus status = dispatch_and_report(words);
  return status == kDone && interrupted() ? kInterrupted : status;
}

}  // namespace manyfit::cli
