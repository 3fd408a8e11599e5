#include "cli/output/text.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <utf8proc.h>

namespace manyfit::cli {
namespace {

struct Character {
  char32_t code;
  size_t bytes;
};

/// Nothing if `text` does not begin with the shortest UTF-8 form of a character.
std::optional<Character> first_character(std::string_view text) {
  int32_t code = 0;
  const ptrdiff_t bytes = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  if (bytes < 0) return {};
  return Character{static_cast<char32_t>(code), static_cast<size_t>(bytes)};
}

bool is_control(char32_t code) {
  const bool turns_the_text = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || turns_the_text;
}

/// A terminal's columns, which differ from bytes and from characters. `text` must be printable.
size_t columns_of(std::string_view text) {
  size_t columns = 0;
  while (!text.empty()) {
    const Character character = first_character(text).value();
    columns += utf8proc_charwidth(static_cast<int32_t>(character.code));
    text.remove_prefix(character.bytes);
  }
  return columns;
}

}  // namespace

std::string printable(std::string_view text, LineEnds line_ends) {
  std::string safe;
  while (!text.empty()) {
    const std::optional<Character> character = first_character(text);
    if (!character) {
      safe += "\uFFFD";
    } else if (character->code == '\n') {
      safe += line_ends == LineEnds::keep ? "\n" : "\\n";
    } else if (is_control(character->code)) {
      safe += fmt::format("\\u{:04x}", static_cast<unsigned>(character->code));
    } else {
      safe += text.substr(0, character->bytes);
    }
    text.remove_prefix(character ? character->bytes : 1);
  }
  return safe;
}

std::string figure(std::optional<double> value) {
  if (!value) return "-";
  const double size = std::abs(*value);
  return size >= 1e3 && size < 1e12 ? fmt::format("{:.0f}", *value) : fmt::format("{:.4g}", *value);
}

std::string counted(size_t count, std::string_view one, std::string_view several) {
  if (count == 1) return fmt::format("1 {}", one);
  return several.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, several);
}

std::string duration(double seconds) {
  if (seconds < 1) return fmt::format("{:.2f} s", seconds);
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  const long whole = std::lround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

std::string join(std::span<const std::string> items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

std::string first_few(std::span<const std::string> items, size_t most) {
  if (items.size() <= most) return join(items, ", ");
  return fmt::format("{} and {} more", join(items.first(most), ", "), items.size() - most);
}

std::vector<std::string> wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines;
  while (text.size() > width) {
    const size_t space = std::min(text.rfind(' ', width), text.find(' ', width));
    if (space == std::string_view::npos) break;
    lines.emplace_back(text.substr(0, space));
    text.remove_prefix(space + 1);
  }
  lines.emplace_back(text);
  return lines;
}

void Grid::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Grid::text() const {
  constexpr size_t kWidestColumn = 48;  // one long name pushes its own row aside, not all the others
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (columns_of(row[i]) <= kWidestColumn) widths[i] = std::max(widths[i], columns_of(row[i]));
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], columns_of(row[i])), ' ');
      line += (alignment_[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace manyfit::cli
