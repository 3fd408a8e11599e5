#include "lib/io/bytes/sniff.hpp"

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {

using std::operator""sv;

constexpr size_t kHeadBytes = 4096;

std::string wide_encoding(ByteStream& stream) {
  const std::string_view head = stream.peek(kHeadBytes);
  if (head.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (head.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (head.starts_with("\xFE\xFF")) return "UTF-16BE";
  size_t even_zeros = 0;
  size_t odd_zeros = 0;
  for (size_t i = 0; i < head.size(); ++i) (i % 2 == 0 ? even_zeros : odd_zeros) += static_cast<size_t>(head[i] == 0);
  if (4 * odd_zeros > head.size() && 10 * even_zeros < odd_zeros) return "UTF-16LE";
  if (4 * even_zeros > head.size() && 10 * odd_zeros < even_zeros) return "UTF-16BE";
  return "";
}

void refuse_if_binary(ByteStream& stream) {
  // Text has few control characters. NULs may pad its cells, but do not stand before the first of them.
  const std::string_view head = stream.peek(kHeadBytes);
  const auto is_stray = [](char c) { return c > 0 && c < ' ' && c != '\t' && c != '\x1B' && !is_line_end(c); };
  if (head.starts_with('\0') || 20 * static_cast<size_t>(std::ranges::count_if(head, is_stray)) > head.size() + 20) {
    refuse("{} holds binary data, not a table. manyfit reads CSV and other delimited text, .npy and .npz.",
           stream.name());
  }
}

}  // namespace manyfit
