#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include <manyfit/table.hpp>

#include "lib/io/table/schema.hpp"

namespace manyfit {

/// Reads files piece by piece in constant memory, with the types of a schema. Other columns are skipped.
class TableReader {
 public:
  TableReader(const std::vector<std::filesystem::path>& paths, Schema schema, ReadOptions options = {});
  ~TableReader();

  /// The next rows, a few megabytes of them at most; nothing at the end.
  std::optional<Table> next();
  /// All the rows that are left, as one table.
  Table read_all();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace manyfit
