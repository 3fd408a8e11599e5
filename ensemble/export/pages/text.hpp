// Numbers and users' text, for people to read.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace manyfit::pages {

/// So many significant digits, or all the whole ones; a dash for none.
std::string figure(std::optional<double> value, int digits = 4);
/// Rounded to a whole number, with commas between the thousands.
std::string whole(double value);
/// "7%" for 0.07, with decimals where rounding would say none or all.
std::string percent(std::optional<double> share);
/// "1 row", "2,000 rows".
std::string count_of(double count, std::string_view one, std::string_view several = "");

/// How many bytes at the start of `text` are a character that can be shown: not a control, not one that reorders the
/// text around it, and valid UTF-8. Otherwise 0.
size_t printable_length(std::string_view text);
/// With all other bytes spelled as \n or \x1b, and an ellipsis in the middle if there are over `most` characters.
std::string printable(std::string_view text, size_t most = std::string::npos);

}  // namespace manyfit::pages
