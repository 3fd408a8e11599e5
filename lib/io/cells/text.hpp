// Small operations on UTF-8 text. None depends on the locale.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace manyfit {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }
constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }

inline bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

/// Whether `text` is one of `words`, in any letter case.
inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return equal_ignoring_case(text, word); });
}

/// Removes `prefix` if `text` starts with it.
inline bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

inline bool take_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

inline std::string_view take_while(std::string_view& text, bool (*belongs)(char)) {
  const std::string_view taken = text.substr(0, std::ranges::find_if_not(text, belongs) - text.begin());
  text.remove_prefix(taken.size());
  return taken;
}

struct Character {
  char32_t code = U'\uFFFD';
  std::string_view bytes;
  bool valid = false;
};

/// Removes the first character from a text that is not empty. A byte that is not UTF-8 stands alone.
Character take_character(std::string_view& text);
constexpr bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }
bool is_ascii(std::string_view text);

/// Appends U+FFFD for what is no code point.
void append_utf8(std::string& text, char32_t code);

/// Without the blanks at either end, which include no-break spaces, NULs and byte-order marks.
std::string_view trim(std::string_view text);

/// Joins Latin letters to the separate accents that macOS writes after them, so that each word has one spelling.
std::string compose_accents(std::string_view text);

/// Full-width letters and digits as ASCII, and no-break spaces as spaces.
std::string narrow_forms(std::string_view text);

/// What the spellings of one category have in common. Letter case is dropped in Latin-1, Greek and Russian.
std::string fold_label(std::string_view label);

/// What two texts have in common when only blanks, letter case or the form of their letters differ, in any script.
std::string fold(std::string_view text);

/// The same for names of columns, whose words programs also join with _ . or -, and which may follow a #.
std::string fold_name(std::string_view name);

/// The length of the longest start of `text` that is valid UTF-8.
size_t valid_utf8_length(std::string_view text);

/// Rewrites each line that is not UTF-8 as if it were Windows-1252. Returns whether there was one.
bool repair_as_windows_1252(std::string& text);

/// LF, CR and CRLF each count once.
size_t count_line_ends(std::string_view text);

/// A user's text for a message: quoted, shortened, and with control characters spelled out.
std::string excerpt(std::string_view text);

/// "'a', 'b', 'c' and 5 more".
std::string list_excerpts(std::span<const std::string> texts, size_t most = 8);

/// For the start of a sentence.
std::string capitalised(std::string text);

/// "1 row", "2 rows".
std::string counted(size_t count, std::string_view noun);

}  // namespace manyfit
