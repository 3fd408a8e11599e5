// What a column is, decided from all of its cells.
#pragma once

#include <string_view>

#include "lib/io/table/convert.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Learns the decimal mark and the order of dates from the text columns that prove them, for those that do not.
void learn_conventions(const TableData& table, Conventions& conventions);

/// Turns a column of raw text into numbers, dates, categories or text, and notes what was guessed.
/// Refuses numbers with a few strays among them, which would otherwise become as many categories as there are rows.
void infer_type(Column& column, const Conventions& conventions, TableData& table);

/// Makes categories of raw text: marks of a missing value go, and spellings of one value, such as 1 and 1.0, join.
void tidy_labels(Column& column, const MissingMarks& missing, TableData& table);

/// Whether labels hardly repeat, as with identifiers and free text.
bool is_mostly_unique(const Column& column);

/// "id", "PassengerId", "row_id", "index", "Unnamed: 0", or no name at all.
bool is_identifier_name(std::string_view name);
bool holds_distinct_integers(const Cells& cells);

}  // namespace manyfit
