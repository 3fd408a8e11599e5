#include "lib/core/names.hpp"

#include <algorithm>
#include <cctype>
#include <vector>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

bool same_letter(char a, char b) {
  const auto fold = [](char c) { return c == '_' ? '-' : std::tolower(static_cast<unsigned char>(c)); };
  return fold(a) == fold(b);
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row = indices(b.size() + 1);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (same_letter(letter, b[j]) ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char letter : text) {
    if (letter == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

std::string list_choices(Names names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " or " : ", ";
    text += names[i];
  }
  return text;
}

std::string suggest(std::string_view given, Names names) {
  size_t fewest_edits = std::max<size_t>(2, given.size() / 3) + 1;
  std::string_view nearest;
  for (const std::string_view name : names) {
    const size_t edits = edit_distance(given, name);
    if (edits < fewest_edits && edits < name.size()) {
      fewest_edits = edits;
      nearest = name;
    }
  }
  return nearest.empty() ? "" : fmt::format(" Did you mean '{}'?", nearest);
}

size_t find_choice(std::string_view setting, std::string_view given, Names names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::equal(given, names[i], same_letter)) return i;
  }
  refuse("{} cannot be '{}': choose {}.{}", setting, given, list_choices(names), suggest(given, names));
}

}  // namespace manyfit
