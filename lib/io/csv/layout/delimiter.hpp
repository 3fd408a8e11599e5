#pragma once

#include <string>
#include <string_view>

namespace manyfit {

/// The delimiter under which the lines agree best on their count of cells, and most cells are numbers or dates.
char guess_delimiter(std::string_view sample);

/// The delimiter that a user means by ";", "tab" or "space".
char delimiter_named(std::string_view name);

/// "commas", "tabs".
std::string describe_delimiter(char delimiter);

}  // namespace manyfit
