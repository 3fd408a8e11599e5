#include "cli/output/json.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include <nlohmann/json.hpp>

namespace manyfit::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// JSON has no word for an empty cell or for "inf".
std::string number_cell(const std::string& cell) {
  return !cell.empty() && std::isdigit(static_cast<unsigned char>(cell.back())) != 0 ? cell : "null";
}

}  // namespace

std::string with_key(std::string object, const std::string& key, const std::string& value) {
  object.back() = ',';
  return object.append(dump(Json{{key, value}}), 1) += '\n';
}

std::string devices_json(const std::vector<Device>& devices, const std::optional<std::vector<EngineCheck>>& checks) {
  Json json{{"devices", Json::array()}};
  for (const Device& device : devices) {
    json["devices"].push_back(
        {{"name", device.name}, {"description", device.description}, {"available", device.available}});
  }
  if (checks) {
    json["checks"] = Json::array();
    for (const EngineCheck& check : *checks) {
      json["checks"].push_back({{"engine", check.engine},
                                {"deviation", check.deviation},
                                {"tolerance", check.tolerance},
                                {"passed", check.passed}});
    }
  }
  return dump(json) + "\n";
}

std::string written_json(const std::string& path) { return dump({{"out", path}}) + "\n"; }

std::string PredictionJson::convert(std::string_view csv) {
  std::string json;
  for (const char letter : csv) {
    if (letter == '"') {
      if (!in_quotes_ && previous_ == '"') cells_.back() += '"';
      in_quotes_ = !in_quotes_;
    } else if (letter == ',' && !in_quotes_) {
      cells_.emplace_back();
    } else if (letter == '\n' && !in_quotes_) {
      json += end_row();
    } else {
      cells_.back() += letter;
    }
    previous_ = letter;
  }
  return json;
}

std::string PredictionJson::end_row() {
  const std::vector<std::string> cells = std::exchange(cells_, {""});
  if (columns_.empty()) {
    for (const std::string& name : cells) {
      columns_.push_back({dump(name) + ":", std::ranges::find(label_columns_, name) != label_columns_.end()});
    }
    return R"({"predictions":[)";
  }
  std::string json = rows_++ == 0 ? "\n{" : ",\n{";
  for (size_t i = 0; i < cells.size(); ++i) {
    const Column& column = columns_.at(i);
    json += (i == 0 ? "" : ",") + column.key + (column.is_label ? dump(cells[i]) : number_cell(cells[i]));
  }
  return json + "}";
}

std::string PredictionJson::finish() const {
  return std::string(columns_.empty() ? R"({"predictions":[)" : "") + "\n],\"rows\":" + std::to_string(rows_) + "}\n";
}

}  // namespace manyfit::cli
