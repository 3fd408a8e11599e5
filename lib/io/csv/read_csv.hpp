#pragma once

#include <span>

#include "lib/devices/world.hpp"
#include "lib/io/source.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Reads delimited text files as one table and decides each column's type. The sources must bear opening again.
/// With several `readers`, the sources are this rank's, and the table is spread.
TableData read_csv(std::span<const Source> sources, const ReadOptions& options, const std::string& trained_encoding,
                   const World& readers);

}  // namespace manyfit
