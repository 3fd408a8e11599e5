#pragma once

#include <string>
#include <vector>

#include <manyfit/table.hpp>

namespace manyfit::detail {

/// Marks columns as a labels array does: they are the targets unless others are named, and have no names of their own.
void set_default_targets(Table& table, std::vector<std::string> names);

}  // namespace manyfit::detail
