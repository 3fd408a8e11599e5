// Which of a new table's columns is which of training's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/table/schema.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// For each column of the schema, its place in the new table, if it is wanted and there.
using Places = std::vector<std::optional<size_t>>;

/// Refuses a table that lacks a required column, and names all such.
Places match_by_name(const Schema& schema, const NameIndex& new_names, std::string_view table);
inline Places match_by_name(const Schema& schema, const std::vector<std::string>& names, std::string_view table) {
  return match_by_name(schema, NameIndex(names), table);
}

/// For `count` columns without names: all of training's, all but the targets, or only those that the model uses.
/// `labels` more columns follow them, which are the targets.
Places match_by_position(const Schema& schema, size_t count, size_t labels, std::string_view table);
/// The same for an array. `row_shape` is as in TableData.
Places match_array(const Schema& schema, size_t count, const std::vector<int64_t>& row_shape, size_t labels,
                   std::string_view table);

/// Refuses rows with as many values as are `wanted`, on axes that are not the same but for some that are joined.
void refuse_scrambling(const std::vector<int64_t>& row_shape, const std::vector<int64_t>& wanted,
                       std::string_view table);

/// Where a file has the id of the options or else of the schema. `positional` is the count of its columns if they have
/// no names, and otherwise 0. Refuses a file without the one of the options.
std::optional<size_t> place_of_id(const Schema& schema, const ReadOptions& options, const NameIndex& names,
                                  size_t positional);

}  // namespace manyfit
