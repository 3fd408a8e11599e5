#pragma once

#include <span>

#include "lib/devices/world.hpp"
#include "lib/io/source.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Reads Parquet files as one table, with the types that it would have in CSV. The sources must bear opening again.
/// With several `readers`, the sources are this rank's, and the table is spread.
TableData read_parquet(std::span<const Source> sources, const ReadOptions& options, const World& readers);

}  // namespace manyfit
