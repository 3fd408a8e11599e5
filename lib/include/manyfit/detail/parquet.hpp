// Where Parquet files are decoded. The Python package has pyarrow do it, and all other programs load a plug-in.
#pragma once

#include <cstddef>
#include <cstdint>

namespace manyfit::detail {

/// Fills an ArrowArrayStream with the file's columns at `leaves`; or, for no leaves, with its whole schema and no rows.
/// Returns the count of the file's rows, or -1 with the reason in `error`. The descriptor remains the caller's.
using OpenParquet = int64_t (*)(int descriptor, const int* leaves, size_t leaf_count, int64_t batch_rows, int threads,
                                void* stream, char* error, size_t error_size);

/// Takes the place of the plug-in. Call it before any table is read.
void open_parquet_with(OpenParquet open);

}  // namespace manyfit::detail
