#include "cli/arguments/help.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include <manyfit/detail/command_line.hpp>

#include "cli/output/console.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

constexpr size_t kFlagColumn = 28;
constexpr size_t kCommandColumn = 12;

/// A term, and its explanation wrapped beside it from `column` on.
std::string entry(const std::string& term, std::string_view explanation, size_t column = kFlagColumn) {
  const std::string margin(column, ' ');
  std::string text = fmt::format("  {:<{}}", term + "  ", column - 2);
  if (text.size() > column) text = "  " + term + "\n" + margin;
  const size_t width = std::clamp<size_t>(output_width(), 60, 110) - column;
  return text + join(wrap(explanation, width), "\n" + margin) + "\n";
}

std::string term(const Flag& flag) {
  return (flag.letter != 0 ? fmt::format("-{}, ", flag.letter) : "") + detail::flag_of(flag.name) +
         (flag.value.empty() ? "" : " " + flag.value);
}

std::string flags_by_group(const Flags& flags) {
  std::vector<std::string> groups;
  for (const Flag& flag : flags) {
    if (std::ranges::find(groups, flag.group) == groups.end()) groups.push_back(flag.group);
  }
  std::string text;
  for (const std::string& group : groups) {
    text += "\n" + group + ":\n";
    for (const Flag& flag : flags) {
      if (flag.group == group) text += entry(term(flag), flag.help);
    }
  }
  return text;
}

std::string command_line(const Command& command, const Example& example) {
  return "  manyfit " + command.name + (example.arguments.empty() ? "" : " " + example.arguments) + "\n";
}

}  // namespace

std::string placeholder(const Operand& operand) {
  std::string name = operand.name;
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

std::string usage(const Command& command) {
  std::string text = "manyfit " + command.name;
  for (const Operand& operand : command.operands) text += " " + placeholder(operand) + (operand.several ? "..." : "");
  return text + " [FLAGS]";
}

std::string help(const Command& command) {
  std::string text = command.summary + ".\n\nUsage: " + usage(command) + "\n";
  for (const Operand& operand : command.operands) text += entry(placeholder(operand), operand.help, kCommandColumn);
  text += flags_by_group(command.flags) + "\nExamples:\n";
  for (const Example& example : command.examples) {
    text += "  # " + example.purpose + "\n" + command_line(command, example);
  }
  return text;
}

std::string overview(std::span<const Command> commands) {
  std::string text = "manyfit trains N independent neural networks at once.\n\nUsage: manyfit COMMAND [FLAGS]\n";
  for (const Command& command : commands) text += entry(command.name, command.summary, kCommandColumn);
  text += "\nExamples:\n";
  for (const Command& command : commands) text += command_line(command, command.examples.front());
  return text +
         "\n'manyfit COMMAND --help' lists a command's flags, and 'manyfit --version' gives the version.\n"
         "For networks and losses of your own, in PyTorch or JAX, see manyfit.Stack in the Python package.\n";
}

}  // namespace manyfit::cli
