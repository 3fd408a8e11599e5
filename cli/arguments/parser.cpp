// The one file that includes CLI11, which is slow to compile.
#include "cli/arguments/parser.hpp"

#include <map>

#include <CLI/CLI.hpp>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/error.hpp>

#include "cli/arguments/help.hpp"
#include "cli/arguments/spaced_lists.hpp"

namespace manyfit::cli {
namespace {

[[noreturn]] void refuse_usage(const Command& command, const std::string& cause) {
  throw InputError(cause + " See 'manyfit " + command.name + " --help'.");
}

[[noreturn]] void refuse_stray_word(const Command& command, const std::string& word) {
  if (!word.starts_with('-')) refuse_usage(command, command.name + " has no use for '" + word + "'.");
  std::vector<std::string> spellings;
  spellings.reserve(command.flags.size());
  for (const Flag& flag : command.flags) spellings.push_back(detail::flag_of(flag.name));
  const std::string given = word.substr(0, word.find('='));
  for (const detail::OptionDescription& option : detail::describe_options()) {
    if (option.for_sweep && given == detail::flag_of(option.name))
      refuse_usage(command, command.name + " has no flag " + given + ": 'manyfit sweep' has.");
  }
  refuse_usage(command, command.name + " has no flag " + given + "." + did_you_mean(given, spellings));
}

CLI::Option* declare(CLI::App& app, const Flag& flag) {
  std::string names = detail::flag_of(flag.name);
  if (flag.name.find('_') != std::string::npos) names += ",--" + flag.name;
  if (flag.letter != 0) names += {',', '-', flag.letter};
  return flag.value.empty() ? app.add_flag(names) : app.add_option(names)->take_all();
}

CLI::Option* declare(CLI::App& app, const Operand& operand) {
  CLI::Option* option = app.add_option(operand.name);
  return operand.several ? option->expected(1, -1)->allow_extra_args() : option;
}

}  // namespace

const Command& find_command(std::span<const Command> commands, const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  throw InputError("There is no command '" + name + "'." + did_you_mean(name, names) + " See 'manyfit --help'.");
}

Arguments parse(const Command& command, const std::vector<std::string>& words) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  std::map<std::string, const CLI::Option*> options{{"help", app.add_flag("-h,--help")}};
  for (const Operand& operand : command.operands) options[operand.name] = declare(app, operand);
  for (const Flag& flag : command.flags) options[flag.name] = declare(app, flag);

  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));  // CLI11 takes them from the back
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string message = error.what();  // "--epochs: 1 required  missing"
    refuse_usage(command, message.substr(0, message.find(':')) + " needs a value.");
  } catch (const CLI::ParseError& error) {
    refuse_usage(command, std::string(error.what()) + ".");
  }
  for (const std::string& word : app.remaining()) {
    if (word != "--") refuse_stray_word(command, word);
  }

  Arguments arguments;
  for (const auto& [name, option] : options) {
    if (option->count() > 0) arguments.set(name, option->results());
  }
  if (!arguments.has("help")) refuse_spaced_lists(command, words, arguments);
  return arguments;
}

void require_operands(const Command& command, const Arguments& arguments) {
  for (const Operand& operand : command.operands) {
    if (arguments.all(operand.name).empty()) {
      refuse_usage(command, placeholder(operand) + " is missing from '" + usage(command) + "'.");
    }
  }
}

}  // namespace manyfit::cli
