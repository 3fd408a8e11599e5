// The results that the library does not write as JSON itself. Each ends its line.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/devices.hpp>

namespace manyfit::cli {

std::string devices_json(const std::vector<Device>& devices, const std::optional<std::vector<EngineCheck>>& checks);
std::string written_json(const std::string& path);
/// The text of a JSON object, with one more string in it.
std::string with_key(std::string object, const std::string& key, const std::string& value);

/// Turns the CSV of `predict_csv` into {"predictions": [{COLUMN: VALUE, ...}, ...], "rows": N}, piece by piece.
/// Going by way of the CSV keeps the columns' names and digits in one place.
class PredictionJson {
 public:
  /// `label_columns` hold text, and all others numbers.
  explicit PredictionJson(std::vector<std::string> label_columns) : label_columns_(std::move(label_columns)) {}

  /// The JSON for the rows that `csv` completes.
  std::string convert(std::string_view csv);
  std::string finish() const;

 private:
  struct Column {
    std::string key;
    bool is_label;
  };

  std::string end_row();

  std::vector<std::string> label_columns_;
  std::vector<Column> columns_;
  std::vector<std::string> cells_{""};
  bool in_quotes_ = false;
  char previous_ = 0;
  size_t rows_ = 0;
};

}  // namespace manyfit::cli
