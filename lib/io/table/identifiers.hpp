// Columns that only tell the rows apart, from which a network could learn nothing but the training rows themselves.
#pragma once

#include <string_view>

#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Whether labels hardly repeat, as with identifiers and free text.
bool is_mostly_unique(const Column& column);

/// "id", "PassengerId", "row_id", "index", or "Unnamed: 0".
bool is_identifier_name(std::string_view name);
bool holds_distinct_integers(const Cells& cells);

}  // namespace manyfit
