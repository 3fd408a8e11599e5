// NumPy's .npy format: a header that is a Python dictionary, then the elements.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/io/bytes/input_file.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// An array as a table: the first axis counts rows, and the others are flattened into columns.
class NpyArray {
 public:
  /// The array takes `length` bytes of `file` from `offset` on. Refuses a header that claims more than that.
  NpyArray(std::shared_ptr<const InputFile> file, size_t offset, size_t length, std::string name);

  const std::string& name() const { return name_; }
  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  std::vector<int64_t> row_shape() const { return {shape_.begin() + 1, shape_.end()}; }
  /// The memory that a row takes in a table.
  size_t row_bytes() const { return columns_ * static_cast<size_t>(storage()); }

  /// Columns without names.
  std::vector<Column> read(size_t first, size_t count) const;

 private:
  void parse_header(std::string_view header);
  void parse_type(std::string_view descr);
  Storage storage() const;
  size_t stored_column(size_t column) const;
  void read_bytes(size_t first, size_t count, std::byte* bytes) const;
  Chunk read_numbers(size_t first, size_t count, const std::shared_ptr<std::byte>& block) const;
  void read_labels(size_t first, size_t count, std::span<Column> columns,
                   std::span<const std::shared_ptr<Dictionary>> labels) const;
  Chunk column_of(Chunk block, size_t column) const;

  std::shared_ptr<const InputFile> file_;
  std::string name_;
  size_t data_offset_ = 0;
  char kind_ = 'f';
  size_t item_bytes_ = 4;
  bool big_endian_ = false;
  bool fortran_order_ = false;
  std::vector<size_t> shape_;
  size_t rows_ = 0;
  size_t columns_ = 1;
};

}  // namespace manyfit
