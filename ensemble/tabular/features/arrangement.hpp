// A table's columns as images, sequences or tokens.
#pragma once

#include <span>
#include <vector>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/table/moments.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Whether the columns are to be arranged, or to stay a table.
bool takes_arrays(const Arrangement& wanted, const TableData& table);

/// Gives `features` the arrangement that is `wanted`. The columns in it become
/// numbers, and those that it has no place for are refused, or left out as a table's would be.
void arrange(Features& features, std::span<Column> columns, const TableData& table, Arrangement wanted,
             const Notify& notify);

/// Refuses an array whose axes are not those of `shape`, but for some that are joined.
void require_axes(const TableData& table, const graph::Shape& shape);

/// For each channel, the positions of its columns among `features.columns`.
std::vector<std::vector<size_t>> columns_by_channel(const Features& features, Channels channels);

/// Up to about `most` of the values that these columns have in the `rows`, spread evenly.
std::vector<double> sample_of(std::span<const size_t> channel, std::span<const Cells> cells, const RowMask& rows,
                              size_t most);

}  // namespace manyfit
