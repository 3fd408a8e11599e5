// Numbers, for people to read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace manyfit::pages {

/// So many significant digits, or all the whole ones; a dash for none.
std::string figure(std::optional<double> value, int digits = 4);
/// Rounded to a whole number, with commas between the thousands.
std::string whole(double value);
/// "7%" for 0.07, with decimals where rounding would say none or all.
std::string percent(std::optional<double> fraction);
/// "1 row", "2,000 rows".
std::string in_words(double count, std::string_view one, std::string_view several = "");

}  // namespace manyfit::pages
