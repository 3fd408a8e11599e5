#pragma once

#include <span>

#include "lib/io/source.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Reads delimited text files as one table and decides each column's type. The sources must bear opening again.
TableData read_csv(std::span<const Source> sources, const ReadOptions& options);

}  // namespace manyfit
