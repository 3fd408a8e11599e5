#include "lib/io/numpy/npy.hpp"

#include <array>
#include <charconv>
#include <cstring>

#include <Eigen/Core>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/io/cells/missing.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/table/pages.hpp"

namespace manyfit {
namespace {

constexpr size_t kMaxHeaderBytes = size_t{1} << 20;

/// What follows `'key':` in the header.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? std::string_view() : trim(header.substr(colon + 1));
}

std::optional<size_t> take_size(std::string_view& text) {
  size_t size = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(static_cast<size_t>(stop - text.data()));
  return size;
}

std::optional<std::vector<size_t>> parse_shape(std::string_view text) {
  if (!take_prefix(text, "(")) return std::nullopt;
  std::vector<size_t> shape;
  for (text = trim(text); !text.starts_with(')'); text = trim(text)) {
    const std::optional<size_t> extent = take_size(text);
    if (!extent) return std::nullopt;
    shape.push_back(*extent);
    take_prefix(text, "L");  // Python 2
    take_prefix(text, ",");
  }
  return shape;
}

using Converter = void (*)(const std::byte* from, size_t count, std::byte* to);

template <class From, class To>
void convert(const std::byte* from, size_t count, std::byte* to) {
  for (size_t i = 0; i < count; ++i) {
    From item;
    std::memcpy(&item, from + i * sizeof item, sizeof item);
    reinterpret_cast<To*>(to)[i] = static_cast<To>(static_cast<double>(item));
  }
}

/// Items of one or two bytes become floats, and larger ones doubles. Null for any other type.
Converter converter_for(char kind, size_t bytes) {
  const bool is_signed = kind == 'i';
  if (kind == 'f') {
    if (bytes == 2) return convert<Eigen::half, float>;
    if (bytes == 4) return convert<float, float>;
    if (bytes == 8) return convert<double, double>;
    return bytes == sizeof(long double) ? convert<long double, double> : nullptr;
  }
  if (!is_signed && kind != 'u' && kind != 'b') return nullptr;
  switch (bytes) {
    case 1: return is_signed ? convert<int8_t, float> : convert<uint8_t, float>;
    case 2: return is_signed ? convert<int16_t, float> : convert<uint16_t, float>;
    case 4: return is_signed ? convert<int32_t, double> : convert<uint32_t, double>;
    case 8: return is_signed ? convert<int64_t, double> : convert<uint64_t, double>;
    default: return nullptr;
  }
}

void swap_bytes(std::span<std::byte> bytes, size_t item_bytes) {
  for (size_t at = 0; at < bytes.size(); at += item_bytes) std::ranges::reverse(bytes.subspan(at, item_bytes));
}

std::string from_utf32(std::span<const std::byte> bytes) {
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += sizeof(char32_t)) {
    char32_t code = 0;
    std::memcpy(&code, &bytes[at], sizeof code);
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

NpyArray::NpyArray(std::shared_ptr<const InputFile> file, size_t offset, size_t length, std::string name)
    : file_(std::move(file)), name_(std::move(name)) {
  std::array<char, 12> start{};
  if (length < start.size()) refuse("{} is cut short: it has only {}.", name_, counted(length, "byte"));
  file_->read_at(offset, std::as_writable_bytes(std::span(start)));
  if (std::string_view(start.data(), 6) != "\x93NUMPY" || start[6] < 1 || start[6] > 3) {
    refuse("{} is not a NumPy array of a known version.", name_);
  }
  const size_t prefix = start[6] == 1 ? 10 : 12;
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, &start[8], prefix - 8);
  if (header_bytes > std::min(kMaxHeaderBytes, length - prefix)) {
    refuse("{} is damaged: its header claims {} bytes, and the file holds {}.", name_, header_bytes, length);
  }
  std::string header(header_bytes, '\0');
  file_->read_at(offset + prefix, std::as_writable_bytes(std::span(header)));
  parse_header(header);

  data_offset_ = offset + prefix + header_bytes;
  const auto held = static_cast<double>(length - prefix - header_bytes);
  const double claimed = static_cast<double>(rows_) * static_cast<double>(columns_ * item_bytes_);
  if (claimed > held) {
    refuse("{} is cut short: its header claims {} rows of {} in {:.0f} bytes, and the file holds {:.0f}.", name_, rows_,
           counted(columns_, "column"), claimed, held);
  }
  if (claimed < held) {
    refuse("{} has {:.0f} bytes after its array, as when several are saved to one file. Save each to its own.", name_,
           held - claimed);
  }
  if (rows_ > kMaxRows) refuse("{} has {} rows, and the limit is {}.", name_, rows_, kMaxRows);
}

void NpyArray::parse_header(std::string_view header) {
  const std::string_view descr = value_of(header, "descr");
  const std::string_view order = value_of(header, "fortran_order");
  if (descr.starts_with('[')) {
    refuse("{} is a structured array. Save its fields as columns, with numpy.savez(FILE, a=a, b=b), or as CSV.", name_);
  }
  const auto shape = parse_shape(value_of(header, "shape"));
  fortran_order_ = order.starts_with("True");
  if (!shape || descr.size() < 4 || (!fortran_order_ && !order.starts_with("False"))) {
    refuse("{} is damaged: its header, {}, does not describe an array.", name_, excerpt(trim(header)));
  }
  parse_type(descr.substr(1, descr.find(descr[0], 1) - 1));

  shape_ = *shape;
  if (shape_.empty()) refuse("{} holds a single number, not a table.", name_);
  rows_ = shape_[0];
  double columns = 1;
  for (const size_t extent : std::span(shape_).subspan(1)) columns *= static_cast<double>(extent);
  if (!(columns >= 1 && columns <= kMaxColumns)) {
    refuse("{} has {:.0f} columns, and from 1 to {} are allowed. Its first axis must count the rows.", name_, columns,
           kMaxColumns);
  }
  columns_ = static_cast<size_t>(columns);
  fortran_order_ = fortran_order_ && columns_ > 1;
}

void NpyArray::parse_type(std::string_view descr) {
  std::string_view rest = descr;
  big_endian_ = rest.starts_with('>');
  if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
  kind_ = rest.empty() ? '?' : rest[0];
  rest.remove_prefix(std::min<size_t>(1, rest.size()));
  item_bytes_ = std::min(take_size(rest).value_or(0), kMaxCellBytes + 1) * (kind_ == 'U' ? sizeof(char32_t) : 1);
  const bool text = (kind_ == 'U' || kind_ == 'S') && item_bytes_ > 0 && item_bytes_ <= kMaxCellBytes;
  if (kind_ == 'O') {
    refuse("{} holds Python objects. Save numbers with array.astype(float), and text with array.astype(str).", name_);
  }
  if (!rest.empty() || (!text && converter_for(kind_, item_bytes_) == nullptr)) {
    refuse("{} has the type {}, which manyfit does not read. Save it as real numbers, with array.astype(float).", name_,
           excerpt(descr));
  }
}

Storage NpyArray::storage() const {
  if (kind_ == 'u' && item_bytes_ == 1) return Storage::bytes;
  return item_bytes_ <= 2 || (kind_ == 'f' && item_bytes_ == 4) ? Storage::floats : Storage::doubles;
}

/// Columns are numbered as in C order, so that an array gives the same table whichever way it lies.
size_t NpyArray::stored_column(size_t column) const {
  if (!fortran_order_) return column;
  size_t stored = 0;
  for (size_t axis = shape_.size() - 1; axis > 0; --axis) {
    stored = stored * shape_[axis] + column % shape_[axis];
    column /= shape_[axis];
  }
  return stored;
}

/// The items of some rows, in the array's own order.
void NpyArray::read_bytes(size_t first, size_t count, std::byte* bytes) const {
  const size_t runs = fortran_order_ ? columns_ : 1;
  const size_t row_bytes = columns_ / runs * item_bytes_;
  for (size_t run = 0; run < runs; ++run) {
    file_->read_at(data_offset_ + (run * rows_ + first) * row_bytes,
                   {bytes + run * count * row_bytes, count * row_bytes});
  }
  if (big_endian_ && kind_ != 'S')
    swap_bytes({bytes, count * columns_ * item_bytes_}, kind_ == 'U' ? sizeof(char32_t) : item_bytes_);
}

Chunk NpyArray::read_numbers(size_t first, size_t count, const std::shared_ptr<std::byte>& block) const {
  if (storage() == Storage::bytes || (kind_ == 'f' && (item_bytes_ == 4 || item_bytes_ == 8))) {
    read_bytes(first, count, block.get());
  } else {
    std::vector<std::byte> items(count * columns_ * item_bytes_);
    read_bytes(first, count, items.data());
    converter_for(kind_, item_bytes_)(items.data(), count * columns_, block.get());
  }
  return {block, block.get(), count, fortran_order_ ? 1 : columns_, storage()};
}

Chunk NpyArray::column_of(Chunk block, size_t column) const {
  const size_t skipped = stored_column(column) * (fortran_order_ ? block.rows : 1);
  block.data = static_cast<const std::byte*>(block.data) + skipped * block.cell_bytes();
  return block;
}

void NpyArray::read_labels(size_t first, size_t count, std::span<Column> columns,
                           std::span<const std::shared_ptr<Dictionary>> labels) const {
  std::vector<std::byte> items(count * columns_ * item_bytes_);
  read_bytes(first, count, items.data());
  std::vector<double> codes(count);
  for (size_t column = 0; column < columns_; ++column) {
    for (size_t row = 0; row < count; ++row) {
      const size_t index = fortran_order_ ? stored_column(column) * count + row : row * columns_ + column;
      const std::span<const std::byte> item(&items[index * item_bytes_], item_bytes_);
      std::string text =
          kind_ == 'U' ? from_utf32(item) : std::string(reinterpret_cast<const char*>(item.data()), item.size());
      repair_as_windows_1252(text);
      codes[row] = trim(text).empty() ? kMissing : labels[column]->intern(trim(text));
    }
    columns[column].cells.append(pack_column(codes));
  }
}

std::vector<Column> NpyArray::read(size_t first, size_t count) const {
  constexpr size_t kBlockBytes = size_t{1} << 21;
  constexpr size_t kFewestRows = 128;
  constexpr size_t kMostBlocksOfBytes = 16;  // each column lists every block, which beside bytes would take much room
  const size_t block_rows = std::max({kBlockBytes / (columns_ * std::max<size_t>(item_bytes_, sizeof(float))),
                                      kFewestRows, storage() == Storage::bytes ? count / kMostBlocksOfBytes + 1 : 0});
  const size_t block_count = (count + block_rows - 1) / block_rows;
  const auto rows_of = [&](size_t block) { return std::min(block_rows, count - block * block_rows); };
  std::vector<Column> columns(columns_);

  if (kind_ == 'U' || kind_ == 'S') {
    std::vector<std::shared_ptr<Dictionary>> labels;
    for (Column& column : columns) {
      column.labels = labels.emplace_back(std::make_shared<Dictionary>());
      column.type = ColumnType::category;
    }
    for (size_t block = 0; block < block_count; ++block)
      read_labels(first + block * block_rows, rows_of(block), columns, labels);
    return columns;
  }

  // Blocks of bytes lie end to end, so that an engine can read them as one matrix. Each can still be freed by itself.
  const auto matrix = storage() == Storage::bytes ? allocate_block(count * row_bytes()) : nullptr;
  std::vector<Chunk> blocks(block_count);
  parallel_for(block_count, [&](size_t block, int /*worker*/) {
    const size_t bytes = rows_of(block) * row_bytes();
    const auto room = matrix ? part_of_block(matrix, block * block_rows * row_bytes(), bytes) : allocate_block(bytes);
    blocks[block] = read_numbers(first + block * block_rows, rows_of(block), room);
  });
  for (size_t column = 0; column < columns_; ++column) {
    for (const Chunk& block : blocks) columns[column].cells.append(column_of(block, column));
  }
  return columns;
}

}  // namespace manyfit
