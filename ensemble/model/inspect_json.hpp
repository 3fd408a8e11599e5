// A model as `inspect` shows it.
#pragma once

#include <string>
#include <vector>

#include "ensemble/model/model.hpp"

namespace manyfit {

std::vector<ColumnRecord> column_records(const Features& features);
std::vector<GroupRecord> group_records(const Model& model);
std::string inspect_json(const Model& model);

}  // namespace manyfit
