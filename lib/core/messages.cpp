#include <algorithm>
#include <cctype>
#include <iomanip>
#include <sstream>

#include <manyfit/detail/messages.hpp>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

constexpr std::string_view kOpen = "⟦";
constexpr std::string_view kClose = "⟧";

/// Values come as the shell takes them, where an apostrophe inside quotes is '\''.
std::string as_string_literal(std::string_view word) {
  std::string text(word.starts_with('\'') ? word.substr(1, word.size() - 2) : word);
  for (size_t at = 0; (at = text.find(R"('\'')", at)) != std::string::npos; ++at) text.erase(at, 3);
  return (std::ostringstream() << std::quoted(text)).str();
}

std::string as_designator(std::string_view name, std::string_view value) {
  if (value.empty() || value.starts_with("$'")) return fmt::format("`.{}`", name);
  if (name == "missing" || name == "ignore" || name == "categorical")
    return fmt::format("`.{} = {{{}}}`", name, as_string_literal(value));
  if (const size_t equals = value.find('='); name == "vary" && equals != std::string_view::npos)
    return fmt::format("`.vary = {{{{{}, {}}}}}`", as_string_literal(value.substr(0, equals)),
                       as_string_literal(value.substr(equals + 1)));
  const bool is_literal =
      value == "true" || value == "false" || (value.back() >= '0' && value.back() <= '9' && value[0] <= '9');
  return fmt::format("`.{} = {}`", name, is_literal ? std::string(value) : as_string_literal(value));
}

detail::Speller front_end = as_designator;

/// A mark, or a user's text in quotes, which may hold the same brackets. Neither starts inside a word or a path.
size_t length_of_piece(std::string_view rest) {
  const size_t name_end = rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789", kOpen.size());
  const bool is_mark = rest.starts_with(kOpen) && name_end > kOpen.size() && name_end != std::string_view::npos &&
                       (rest[name_end] == '=' || rest.substr(name_end).starts_with(kClose));
  if (!is_mark && rest[0] != '\'') return 0;
  const bool ends_in_quote = !is_mark || rest.substr(name_end).starts_with("='");
  const std::string close = fmt::format("{}{}", ends_in_quote ? "'" : "", is_mark ? kClose : "");
  for (size_t at = 0; (at = rest.find(close, at + 1)) != std::string_view::npos;) {
    const std::string_view after = rest.substr(at + close.size());
    const size_t next = after.starts_with('.') ? 1 : 0;
    if (after.size() <= next || std::isalnum(static_cast<unsigned char>(after[next])) == 0) return at + close.size();
    if (is_mark) break;
  }
  return 0;
}

/// Also lists the settings' `names`.
std::string respelled(std::string_view message, std::vector<std::string>& names) {
  if (message.find(kOpen) == std::string_view::npos) return std::string(message);
  std::string text;
  for (bool starts_word = true; !message.empty();) {
    const std::string_view piece = message.substr(0, std::max<size_t>(1, starts_word ? length_of_piece(message) : 1));
    message.remove_prefix(piece.size());
    starts_word = piece == " " || piece == "(" || piece == "\n";
    if (!piece.starts_with(kOpen)) {
      text += piece;
      continue;
    }
    const std::string_view inside = piece.substr(kOpen.size(), piece.size() - kOpen.size() - kClose.size());
    const std::string_view name = inside.substr(0, inside.find('='));
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
    text += front_end(name, inside.substr(std::min(name.size() + 1, inside.size())));
  }
  return text;
}

}  // namespace

void throw_marked(std::string_view message, bool blames_input) {
  std::vector<std::string> names;
  const std::string text = respelled(message, names);
  blames_input ? throw InputError(text, names) : throw Error(text, names);
}

void detail::spell_settings_with(Speller speller) { front_end = speller; }

std::string detail::spell_settings(std::string_view message) {
  std::vector<std::string> names;
  return respelled(message, names);
}

std::string detail::setting(std::string_view name, std::string_view value) {
  return fmt::format("⟦{}{}{}⟧", name, value.empty() ? "" : "=", value);
}

}  // namespace manyfit
