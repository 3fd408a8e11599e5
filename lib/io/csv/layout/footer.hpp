// The lines below a table that are not its rows.
#pragma once

#include <cstddef>
#include <string_view>

#include "lib/io/csv/layout/layout.hpp"

namespace manyfit {

/// Where the closing run of totals, notes and counts of rows starts in the last piece of a file; or the piece's size.
size_t find_footer(std::string_view text, const Layout& layout);

/// "Average", in several languages.
bool is_average_label(std::string_view cell);

}  // namespace manyfit
