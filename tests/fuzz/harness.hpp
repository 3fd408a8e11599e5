// What must hold for any bytes: they are refused with an InputError, or they give finite inputs and a sound model.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/table_reader.hpp"
#include "tests/io/files.hpp"
#include "tests/support/features.hpp"

namespace manyfit::test {

inline void insist(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "Not true: %s\n", what);
  std::abort();
}

inline std::filesystem::path as_file(std::string_view bytes) {
  static const Folder folder;
  std::filesystem::remove(folder.path() / "input");  // some file systems flush a file that is truncated
  return folder.write("input", bytes);
}

inline void check_finite(const Encoded& rows) {
  insist(std::all_of(rows.x.data(), rows.x.data() + rows.x.size(), [](float x) { return std::isfinite(x); }),
         "inputs are finite");
}

/// Reads a table as `train` does, with its last column for a target, and then as `predict` does.
inline void exercise_table(std::string_view bytes, const ReadOptions& options, Scale scale) {
  const std::filesystem::path path = as_file(bytes);
  try {
    const Table table = read_table(path, options);
    insist(table.rows() > 0, "a table has rows");
    if (table.columns() == 0) return;
    const Features features =
        fit_features(table, {.target = {table.names().back()}, .scale = scale}, [](const std::string&) {});
    check_finite(features.encode(table, Encode::inputs_and_targets));
    try {
      insist(nlohmann::json::parse(nlohmann::json(features).dump()).get<Features>() == features,
             "features survive JSON");
    } catch (const InputError& error) {
      insist(false, error.what());
    }
    check_finite(
        features.encode(TableReader({path}, features.schema(Encode::inputs), options).read_all(), Encode::inputs));
  } catch (const InputError& error) {
    insist(*error.what() != '\0', "a refusal has a message");
  }
}

}  // namespace manyfit::test
