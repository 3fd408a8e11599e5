// A table as Spark, Dask and Arrow write it: a folder of Parquet files, perhaps in folders such as year=2024.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/io/source.hpp"

namespace manyfit {

/// Whether a folder of parts would take this file in.
bool is_part(const std::filesystem::path& path);

/// In natural order, so part 2 before part 10. What else is there, and is not hidden, is named in `others`.
std::vector<Source> list_parts(const std::filesystem::path& folder, std::vector<std::string>& others);

}  // namespace manyfit
