#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <manyfit/table.hpp>

#include "lib/core/names.hpp"

namespace manyfit {

inline Names names_of(ColumnType /*tag*/) { return kNames<"number", "category", "date", "text">; }

/// How a model's training table was read, so that new files are read the same way.
struct Schema {
  enum class Need { required, optional, unused };
  struct Column {
    std::string name;
    ColumnType type = ColumnType::number;
    Need need = Need::required;
    bool target = false;
    std::string unit{};  ///< What stood beside the numbers, such as "%" or "kg".
    std::string date_order{};
  };

  std::vector<Column> columns;         ///< In training order, which names the columns of a file without a header.
  std::vector<std::string> missing{};  ///< The extra marks of a missing value.
  std::string decimal{};               ///< Settles numbers such as 1,234 where the new file does not.
  std::string encoding{};              ///< Of a new file that does not show its own.
  std::vector<int64_t> row_shape{};    ///< Of the inputs, if a network takes them as one array.
  std::string id{};                    ///< As ReadOptions::id, which overrides it, but a file may lack this one.
};

}  // namespace manyfit
