#pragma once

#include "lib/io/cells/missing.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Whether Male and male are one category. Short codes such as AA and Aa never are, and TRUE and true always.
enum class LetterCase { joins, matters };

/// Makes categories of raw text. Marks of a missing value go, and the spellings of one value, such as 1 and 1.0, join
/// under the commonest.
void tidy_labels(Column& column, const MissingMarks& missing, LetterCase letter_case, TableData& table);

}  // namespace manyfit
