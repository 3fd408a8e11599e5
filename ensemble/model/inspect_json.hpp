// A model as `inspect` shows it.
#pragma once

#include <string>
#include <vector>

#include "ensemble/model/model.hpp"

namespace manyfit {

std::vector<ColumnRecord> column_records(const Features& features);
std::string inspect_json(const Model& model);

}  // namespace manyfit
