// Arrow's C data interface, whose three structs are frozen by its specification, and a Parquet file as a stream of
// them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "lib/io/bytes/input_file.hpp"

namespace manyfit {

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

/// One of those structs, for Arrow to fill.
template <class Struct>
struct Released : Struct {
  Released() : Struct{} {}
  Released(Released&&) = delete;
  ~Released() {
    if (this->release != nullptr) this->release(this);
  }
};

/// Empty if there is no such key.
std::string_view metadata_of(const ArrowSchema& schema, std::string_view key);

/// How many of Parquet's columns hold this one of Arrow's: more than one only if it is nested.
int count_leaves(const ArrowSchema& schema);

/// Refuses a damaged file.
class ArrowStream {
 public:
  /// With no `leaves`, it has the schema of the whole file, and no batches.
  ArrowStream(const InputFile& file, std::string name, std::span<const int> leaves, size_t batch_rows);

  size_t rows() const { return rows_; }
  const ArrowSchema& schema() const { return schema_; }
  /// The next rows, with a child for each column. There must be some left.
  void next(ArrowArray& batch);

 private:
  void check(int error);
  [[noreturn]] void refuse_damaged(std::string_view why) const;

  std::string name_;
  Released<ArrowArrayStream> stream_;
  Released<ArrowSchema> schema_;
  size_t rows_ = 0;
  size_t rows_read_ = 0;
};

}  // namespace manyfit
