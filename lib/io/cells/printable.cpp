#include "lib/io/cells/printable.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

bool is_between(std::string_view letter, std::string_view first, std::string_view last) {
  return letter >= first && letter <= last;
}

}  // namespace

size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.front());
  const std::string_view letter = text.substr(0, first < 0x80 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4);
  const bool controls = first < ' ' || is_between(letter, "\x7f", "\xc2\x9f");
  // U+2028 to U+202E, and U+2066 to U+2069
  const bool reorders =
      is_between(letter, "\xe2\x80\xa8", "\xe2\x80\xae") || is_between(letter, "\xe2\x81\xa6", "\xe2\x81\xa9");
  return controls || reorders || valid_utf8_length(letter) < letter.size() ? 0 : letter.size();
}

std::string printable(std::string_view text, size_t most) {
  std::string shown;
  std::vector<size_t> starts;
  while (!text.empty()) {
    starts.push_back(shown.size());
    const size_t length = printable_length(text);
    if (length > 0) {
      shown += text.substr(0, length);
    } else {
      shown += text[0] == '\n' ? R"(\n)" : fmt::format(R"(\x{:02x})", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  if (starts.size() <= most) return shown;
  const size_t tail = most / 4 + 1;  // long names often differ only at the end
  return fmt::format("{}…{}", shown.substr(0, starts[most - tail]), shown.substr(starts[starts.size() - tail]));
}

}  // namespace manyfit
