// What a column is, decided from all of its cells.
#pragma once

#include "lib/io/table/convert.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Learns the decimal mark and the order of dates from the text columns that prove them, for those that do not.
void learn_conventions(const TableData& table, Conventions& conventions);

/// Turns each column of raw text, from `first` on, into numbers, dates, categories or text, and notes what was guessed.
/// Refuses numbers with a few strays among them, which would otherwise become as many categories as there are rows.
void infer_types(TableData& table, size_t first, const Conventions& conventions, const ReadOptions& options);

}  // namespace manyfit
