// The plug-in through which manyfit reads Parquet: Apache Arrow's reader behind Arrow's C stream interface. Arrow's C++
// interface changes with each release, so install.py compiles this file against the Arrow that is at hand.
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/thread_pool.h>
#include <fcntl.h>
#include <parquet/arrow/reader.h>

namespace {

/// Arrow's batches do not keep their file alive.
struct Batches : arrow::RecordBatchReader {
  std::unique_ptr<parquet::arrow::FileReader> file;
  std::shared_ptr<arrow::Schema> columns;
  std::unique_ptr<arrow::RecordBatchReader> reader;

  std::shared_ptr<arrow::Schema> schema() const override { return columns; }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    try {
      return reader ? reader->ReadNext(batch) : arrow::Status::OK();
    } catch (const std::exception& error) {
      return arrow::Status::IOError(error.what());
    }
  }
};

arrow::Result<int64_t> open_stream(int descriptor, std::span<const int> leaves, int64_t batch_rows, int threads,
                                   ArrowArrayStream* stream) {
  // Pages are read as they are needed, so memory does not grow with the size of a row group.
  parquet::ReaderProperties pages(arrow::system_memory_pool());
  pages.enable_buffered_stream();
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties arrays(threads > 1);
  arrays.set_pre_buffer(false);
  arrays.set_batch_size(batch_rows);
  arrays.set_arrow_extensions_enabled(true);
  arrays.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);  // nanoseconds overflow in the year 2262

  ARROW_ASSIGN_OR_RAISE(
      auto bytes, arrow::io::ReadableFile::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), arrow::system_memory_pool()));
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(std::move(bytes), pages));
  const int64_t rows = builder.raw_reader()->metadata()->num_rows();
  auto batches = std::make_shared<Batches>();
  ARROW_ASSIGN_OR_RAISE(batches->file, builder.memory_pool(arrow::system_memory_pool())->properties(arrays)->Build());
  if (leaves.empty()) {
    ARROW_RETURN_NOT_OK(batches->file->GetSchema(&batches->columns));
  } else {
    if (threads > 1) ARROW_RETURN_NOT_OK(arrow::SetCpuThreadPoolCapacity(threads));
    std::vector<int> groups(batches->file->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    ARROW_ASSIGN_OR_RAISE(batches->reader, batches->file->GetRecordBatchReader(groups, {leaves.begin(), leaves.end()}));
    batches->columns = batches->reader->schema();
  }
  ARROW_RETURN_NOT_OK(arrow::ExportRecordBatchReader(batches, stream));
  return rows;
}

}  // namespace

/// A manyfit::detail::OpenParquet. The number in its name changes whenever that does.
extern "C" int64_t manyfit_open_parquet_1(int descriptor, const int* leaves, size_t leaf_count, int64_t batch_rows,
                                          int threads, void* stream, char* error, size_t error_size) {
  try {
    const arrow::Result<int64_t> rows =
        open_stream(descriptor, {leaves, leaf_count}, batch_rows, threads, static_cast<ArrowArrayStream*>(stream));
    if (rows.ok()) return *rows;
    std::snprintf(error, error_size, "%s", rows.status().message().c_str());
  } catch (const std::exception& thrown) {
    std::snprintf(error, error_size, "%s", thrown.what());
  }
  return -1;
}
