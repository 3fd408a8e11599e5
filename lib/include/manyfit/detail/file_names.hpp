// A file whose name promises another format would mislead its reader, or replace a table that has that name.
#pragma once

#include <filesystem>

namespace manyfit::detail {

void check_model_name(const std::filesystem::path& path);
void check_csv_name(const std::filesystem::path& path);
void check_report_name(const std::filesystem::path& path);

}  // namespace manyfit::detail
