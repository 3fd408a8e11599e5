#include <algorithm>

#include <fmt/format.h>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/messages.hpp>

#include "lib/io/cells/printable.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit::detail {

std::string flag_of(std::string_view name) {
  std::string flag = fmt::format("--{}", name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string as_flag(std::string_view name, std::string_view value) {
  if (value == "false") return flag_of(fmt::format("no_{}", name));
  return value.empty() || value == "true" ? flag_of(name) : fmt::format("{} {}", flag_of(name), value);
}

std::string setting_of(std::string_view flag) {
  if (flag == "--header" || flag == "--no-header") return setting("header", flag == "--header" ? "true" : "false");
  std::string words(flag.substr(2));
  std::ranges::replace(words, '-', '_');
  std::ranges::replace(words, ' ', '=');
  return setting(words);
}

std::string option_known_elsewhere_as(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kNames[]{
      {"learning_rate", "lr"}, {"random_state", "seed"},         {"n_estimators", "members"}, {"n_jobs", "threads"},
      {"verbose", "quiet"},    {"hidden_layer_sizes", "hidden"}, {"max_iter", "epochs"}};
  for (const auto& [theirs, ours] : kNames) {
    if (name == flag_of(theirs)) return flag_of(ours);
    if (name == theirs) return std::string(ours);
  }
  return "";
}

std::string quoted_for_shell(std::string_view word) {
  const auto is_plain = [](char c) {
    return is_letter(c) || is_digit(c) || std::string_view("_-+.,/:=").find(c) != std::string_view::npos;
  };
  if (!word.empty() && word[0] != '=' && std::ranges::all_of(word, is_plain)) return std::string(word);
  const bool spells_bytes = printable(word) != word;
  std::string quoted;
  for (const char letter : word) {
    if (letter == '\'') {
      quoted += spells_bytes ? R"(\')" : R"('\'')";
    } else {
      quoted.append(spells_bytes && letter == '\\' ? 2 : 1, letter);
    }
  }
  return spells_bytes ? fmt::format("$'{}'", printable(quoted)) : fmt::format("'{}'", quoted);
}

}  // namespace manyfit::detail
