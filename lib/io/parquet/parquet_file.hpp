// One Parquet file as named columns, read a batch at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/io/cells/missing.hpp"
#include "lib/io/csv/records.hpp"
#include "lib/io/parquet/arrow_type.hpp"
#include "lib/io/source.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Its columns are in the order of the same table in CSV: pandas' index, the others, and then its folders' partitions.
class ParquetFile {
 public:
  struct Field {
    std::string name;
    CellKind kind = CellKind::text;
    std::optional<ArrowType> type{};  ///< Of a column that is stored, and then `leaf` says where.
    int leaf = 0;
    std::string partition{};  ///< The value of all its rows, if a folder's name gives it.
    int64_t start = 0;        ///< pandas stores only the start and the step of an index that counts.
    int64_t step = 0;
  };

  /// Reads only the footer.
  ParquetFile(OpenSource source, MissingMarks missing);

  const std::string& name() const { return name_; }
  size_t rows() const { return rows_; }
  const std::vector<Field>& fields() const { return fields_; }
  std::vector<std::string> names() const;
  /// Says which of the `options` have less effect than on a text file.
  static std::vector<Guess> guesses(const ReadOptions& options);

  /// Comes before `next`, with a use for each field. With `Use::text`, any type gives labels that have all its digits;
  /// with `Use::number`, numbers and dates keep their type. The field `id` also gives the rows' ids, whatever its use.
  /// Refuses an unreadable column that is needed.
  void choose(std::vector<Use> uses, std::optional<size_t> id);
  /// The next rows, a few megabytes of them, with their labels not yet typed. A skipped column is all missing.
  std::optional<TableData> next();

 private:
  void add_stored_fields(const ArrowSchema& schema);
  void arrange_index(std::string_view pandas_metadata);
  void check_names() const;
  bool is_read(size_t index) const { return uses_[index] != Use::skip || index == id_; }
  /// Null for a field that is not stored, or not read.
  const ArrowArray* array_of(size_t index, const ArrowArray& batch) const;
  std::string_view spell(const Field& field, const ArrowArray* array, size_t row, std::string& scratch) const;
  std::shared_ptr<const Ids> read_ids(const Field& field, const ArrowArray* array, size_t rows) const;
  Column read_column(size_t index, const ArrowArray* array, size_t rows) const;
  Chunk read_numbers(const Field& field, const ArrowArray* array, size_t rows) const;
  Chunk read_labels(const Field& field, const ArrowArray* array, size_t rows, Dictionary& labels) const;

  std::string name_;
  std::shared_ptr<const InputFile> file_;
  MissingMarks missing_;
  size_t rows_ = 0;
  std::vector<Field> fields_;

  std::vector<Use> uses_;
  std::optional<size_t> id_;
  std::vector<int> leaves_;  // of the stream's columns
  std::optional<ArrowStream> stream_;
  size_t batch_rows_ = 0;
  size_t next_row_ = 0;
};

}  // namespace manyfit
