// A table whose rows lie on several ranks. Each has the whole of its outline: columns, labels, guesses and origins. So
// the code that types columns and fits scaling runs unchanged on every rank, and finds what one process would.
#pragma once

#include <vector>

#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Makes one table of all ranks' tables, which must have the same columns.
TableData spread(TableData own);

bool is_spread(const TableData& table);

/// Each rank's first row, and then the end: as the table is spread, or else in equal parts.
std::vector<size_t> starts_of_ranks(const TableData& table);

/// The rows from `first` to before `last`, which this rank must hold.
TableData slice(TableData table, size_t first, size_t last);

}  // namespace manyfit
