#pragma once

#include <string>

#include <manyfit/detail/parquet.hpp>

namespace manyfit {

/// Loads the plug-in when it is first needed. Without one, it refuses `file` and says how to get one.
detail::OpenParquet parquet_opener(const std::string& file);

}  // namespace manyfit
