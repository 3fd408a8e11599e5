// Columns that only tell the rows apart, from which a network could learn nothing but the training rows themselves.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Whether labels hardly repeat, as with identifiers and free text.
bool is_mostly_unique(const Column& column);

/// "id", "PassengerId", "row_id", "index", or "Unnamed: 0".
bool is_identifier_name(std::string_view name);
bool holds_distinct_integers(const Cells& cells);

/// Marks a column of distinct whole numbers, if its name says that they are identifiers.
void mark_identifier(Column& column, bool name_says_so, TableData& table);

/// A typed column's cells as text. Refuses numbers that are too long to have kept all their digits.
std::shared_ptr<const Ids> spelled_as_ids(const Column& column);

/// Those that the reader kept of this column, or else the column's cells as text.
std::shared_ptr<const Ids> ids_of(const TableData& table, std::string_view name);

/// Null unless every part has ids.
std::shared_ptr<const Ids> joined_ids(std::span<const TableData> parts);

}  // namespace manyfit
