#include "cli/arguments/spaced_lists.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include <fmt/format.h>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/error.hpp>

namespace manyfit::cli {
namespace {

bool is_per_member(const Flag& flag) {
  return std::ranges::any_of(detail::describe_options(), [&](const detail::OptionDescription& option) {
    return option.name == flag.name && option.per_member;
  });
}

/// Null unless the word is a flag that takes several values.
const Flag* list_flag(const Command& command, const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  const auto flag = std::ranges::find_if(
      command.flags, [&](const Flag& each) { return name == detail::flag_of(each.name) || name == "--" + each.name; });
  return flag != command.flags.end() && (flag->has_commas || flag->adds_up || is_per_member(*flag)) ? &*flag : nullptr;
}

/// An array in an archive is FILE.npz:NAME.
bool can_be_read(const std::string& word) {
  std::error_code absent;
  return word == "-" || std::filesystem::exists(word, absent) ||
         std::filesystem::exists(word.substr(0, word.rfind(':')), absent);
}

std::string written_properly(const Flag& flag, std::span<const std::string> items) {
  std::vector<std::string> values;
  for (std::string item : items) {
    if (item.ends_with(',')) item.pop_back();
    if (item.empty()) continue;
    const bool repeats = flag.name == "vary" ? item.find('=') != std::string::npos : flag.adds_up && !flag.has_commas;
    const bool has_layers = flag.name == "network" || (!values.empty() && values.back().starts_with("network="));
    if (values.empty() || repeats) {
      values.push_back(item);
    } else {
      values.back() += (flag.has_commas ? "," : has_layers ? " " : "/") + item;
    }
  }
  std::string text;
  for (const std::string& value : values)
    text += fmt::format(" {} {}", detail::flag_of(flag.name), detail::quoted_for_shell(value));
  return text;
}

void refuse_spaced_switch(const Command& command, const std::string& word, const std::string& next) {
  const auto is_named = [&](const Flag& flag) { return flag.value.empty() && word == detail::flag_of(flag.name); };
  if ((next != "true" && next != "false") || std::ranges::none_of(command.flags, is_named)) return;
  throw InputError(
      fmt::format("{0} is a switch, so '{1}' was taken for a file, and there is none. Write {0}={1}", word, next));
}

}  // namespace

void refuse_spaced_lists(const Command& command, std::span<const std::string> words, const Arguments& arguments) {
  std::vector<std::string> operands;
  for (const Operand& operand : command.operands)
    std::ranges::copy(arguments.all(operand.name), std::back_inserter(operands));
  const auto is_stray = [&](const std::string& word) {
    return std::ranges::count(operands, word) > 0 && !can_be_read(word);
  };
  const size_t needed = arguments.has("config") ? 0 : command.operands.size();

  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    if (word + 1 != words.end() && is_stray(word[1])) refuse_spaced_switch(command, *word, word[1]);
    const size_t equals = word->find('=');
    const auto first = word + (equals == std::string::npos && word + 1 != words.end() ? 2 : 1);
    const auto last = std::find_if_not(first, words.end(), is_stray);
    const Flag* flag = first == last ? nullptr : list_flag(command, *word);
    if (flag == nullptr || operands.size() < needed + (last - first)) continue;
    std::vector<std::string> items{equals == std::string::npos ? word[1] : word->substr(equals + 1)};
    items.insert(items.end(), first, last);
    throw InputError(
        fmt::format("{} takes one word, so '{}' was taken for a file, and there is none. For a list, write{}",
                    detail::flag_of(flag->name), *first, written_properly(*flag, items)));
  }
}

}  // namespace manyfit::cli
