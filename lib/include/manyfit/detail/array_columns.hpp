// What a table knows of the arrays that its columns came from.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <manyfit/table.hpp>

namespace manyfit::detail {

/// The columns of a labels array: they are the targets unless others are named, and have no names of their own.
std::vector<std::string> default_targets(const Table& table);
void set_default_targets(Table& table, std::vector<std::string> names);

/// Of the features' array, if that has three axes or more: all but the first.
std::vector<int64_t> row_shape(const Table& table);
void set_row_shape(Table& table, std::vector<int64_t> shape);

}  // namespace manyfit::detail
