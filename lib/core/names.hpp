// Choices that users spell out, and help for those who misspell them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit {

using Names = std::span<const std::string_view>;

/// A string literal as a template's argument.
template <size_t kSize>
struct Name {
  char letters[kSize];

  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Name(const char (&text)[kSize]) { std::copy_n(text, kSize, letters); }
};

template <Name... kAll>
inline constexpr std::string_view kNames[sizeof...(kAll)]{kAll.letters...};

std::vector<std::string> split(std::string_view text, char separator);

/// "a, b or c".
std::string list_choices(Names names);

/// " Did you mean 'x'?" when one of `names` is a few edits from `given`; otherwise empty.
std::string suggest(std::string_view given, Names names);

/// The position of `given` in `names`, whatever its letter case and with '_' for '-'. Refuses any other text.
size_t find_choice(std::string_view setting, std::string_view given, Names names);

// An enum takes part by declaring `names_of(Enum)` beside itself, with the names in the order of its values.

template <class Enum>
Enum parse_choice(std::string_view setting, std::string_view given) {
  return static_cast<Enum>(find_choice(setting, given, names_of(Enum{})));
}

template <class Enum>
std::string name_of(Enum value) {
  return std::string(names_of(value)[static_cast<size_t>(value)]);
}

}  // namespace manyfit
