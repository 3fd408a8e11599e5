#include "lib/io/parquet/arrow_stream.hpp"

#include <array>
#include <cerrno>
#include <cstring>
#include <new>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/parquet/plug_in.hpp"

namespace manyfit {

std::string_view metadata_of(const ArrowSchema& schema, std::string_view key) {
  const char* next = schema.metadata;
  const auto take_count = [&] {
    int32_t count = 0;
    std::memcpy(&count, next, sizeof count);
    next += sizeof count;
    return static_cast<size_t>(count);
  };
  const auto take_text = [&] {
    const size_t length = take_count();
    next += length;
    return std::string_view(next - length, length);
  };
  for (size_t left = next != nullptr ? take_count() : 0; left > 0; --left) {
    const bool found = take_text() == key;
    if (const std::string_view value = take_text(); found) return value;
  }
  return {};
}

int count_leaves(const ArrowSchema& schema) {
  int leaves = 0;
  for (const ArrowSchema* child : std::span(schema.children, schema.n_children)) leaves += count_leaves(*child);
  return schema.n_children == 0 ? 1 : leaves;
}

ArrowStream::ArrowStream(const InputFile& file, std::string name, std::span<const int> leaves, size_t batch_rows)
    : name_(std::move(name)) {
  std::array<char, 512> error{};
  const int64_t rows =
      parquet_opener(name_)(file.descriptor(), leaves.data(), leaves.size(), static_cast<int64_t>(batch_rows),
                            thread_count(), static_cast<ArrowArrayStream*>(&stream_), error.data(), error.size());
  if (rows < 0) refuse_damaged(error.data());
  rows_ = static_cast<size_t>(rows);
  check(stream_.get_schema(&stream_, &schema_));
}

void ArrowStream::next(ArrowArray& batch) {
  check(stream_.get_next(&stream_, &batch));
  const size_t count = batch.release != nullptr ? static_cast<size_t>(batch.length) : 0;
  rows_read_ += count;
  Released<ArrowArray> surplus;
  if (rows_read_ == rows_) check(stream_.get_next(&stream_, &surplus));
  const auto is_short = [&](const ArrowArray* column) { return column->length < batch.length; };
  if (count == 0 || rows_read_ > rows_ || surplus.release != nullptr ||
      std::ranges::any_of(std::span(batch.children, batch.n_children), is_short)) {
    refuse_damaged(fmt::format("its columns do not have the {} that its footer counts", counted(rows_, "row")));
  }
}

void ArrowStream::check(int error) {
  if (error == 0) return;
  if (error == ENOMEM) throw std::bad_alloc();
  const char* why = stream_.get_last_error(&stream_);
  refuse_damaged(why != nullptr ? why : "");
}

void ArrowStream::refuse_damaged(std::string_view why) const {
  // Arrow may quote the file's bytes, and pyarrow adds a traceback.
  std::string line(why.substr(0, std::min(why.find('\n'), why.find(". Detail: Python"))));
  std::erase_if(line, [](char c) { return c < ' ' || c > '~'; });
  refuse("{} is a damaged Parquet file, or one that is cut short ({}). Copy it or write it again.", name_,
         line.substr(0, line.find_last_not_of(". ") + 1));
}

}  // namespace manyfit
