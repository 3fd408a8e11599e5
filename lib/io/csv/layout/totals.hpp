// Closing rows that their numbers give away as totals, whatever their label.
#pragma once

#include <cstddef>

#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Removes the last rows if they hold the sums or the means of the rows from `first` on, and notes that. Where only
/// some of their numbers do, they stay, with a note. The table's text columns are not yet typed.
void drop_totals(TableData& table, size_t first, char decimal);

}  // namespace manyfit
