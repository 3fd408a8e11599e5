// Text for people: safe to print, and laid out.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit::cli {

enum class LineEnds { escape, keep };

/// Spells out whatever a terminal would obey, with JSON's escapes, and replaces bytes that are not UTF-8.
std::string printable(std::string_view text, LineEnds line_ends = LineEnds::escape);

/// Four significant digits, or all the whole ones; "-" for none.
std::string figure(std::optional<double> value);
/// "1 row", "2 rows".
std::string counted(size_t count, std::string_view one, std::string_view several = "");
/// "0.42 s", "12 s", "3 min 20 s", "2 h 5 min".
std::string duration(double seconds);

std::string join(std::span<const std::string> items, std::string_view separator);
/// "a, b, c and 5 more".
std::string first_few(std::span<const std::string> items, size_t most);
std::vector<std::string> wrap(std::string_view text, size_t width);

/// Rows of cells in aligned columns. Cells are made printable.
class Grid {
 public:
  /// One letter for each column: l for left, r for right.
  explicit Grid(std::string alignment) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> cells);
  std::string text() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace manyfit::cli
