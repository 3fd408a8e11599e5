#include "lib/io/cells/printable.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "lib/io/cells/text.hpp"

namespace manyfit {

size_t printable_length(std::string_view text) {
  const auto [code, bytes, valid] = take_character(text);
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return !valid || is_control(code) || reorders ? 0 : bytes.size();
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
