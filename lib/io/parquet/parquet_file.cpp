#include "lib/io/parquet/parquet_file.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/table/convert.hpp"

namespace manyfit {
namespace {

std::string tidy_name(std::string name) {
  repair_as_windows_1252(name);
  return compose_accents(trim(name));
}

/// What pandas and Dask call an index that has no name.
bool is_unnamed_index(std::string_view name) {
  return (name.starts_with("__index_level_") && name.ends_with("__")) || name == "__null_dask_index__";
}

/// A named index that counts, from pandas' description of it.
std::optional<ParquetFile::Field> counting_index(const nlohmann::json& range, size_t rows) {
  const auto has_number = [&](const char* key) { return range.contains(key) && range[key].is_number_integer(); };
  if (!has_number("start") || !has_number("stop") || !has_number("step") || !range.contains("name") ||
      !range["name"].is_string() || range["step"] == 0)
    return std::nullopt;
  // The description outlives a filter, or a cut into parts, and is then of other rows.
  const double count = (range["stop"].get<double>() - range["start"].get<double>()) / range["step"].get<double>();
  if (std::ceil(count) != static_cast<double>(rows)) return std::nullopt;
  return ParquetFile::Field{.name = tidy_name(range["name"].get<std::string>()),
                            .kind = CellKind::numbers,
                            .start = range["start"].get<int64_t>(),
                            .step = range["step"].get<int64_t>()};
}

int64_t count_at(const ParquetFile::Field& index, size_t row) {
  return static_cast<int64_t>(static_cast<uint64_t>(index.start) + static_cast<uint64_t>(index.step) * row);
}

}  // namespace

ParquetFile::ParquetFile(OpenSource source, MissingMarks missing)
    : name_(source.stream->name()),
      file_(source.file ? source.file : spool(*source.stream)),
      missing_(std::move(missing)) {
  const ArrowStream footer(*file_, name_, {}, 1);
  rows_ = footer.rows();
  add_stored_fields(footer.schema());
  arrange_index(metadata_of(footer.schema(), "pandas"));
  for (const Partition& partition : source.partitions) {
    // Polars also keeps the column in the file.
    if (std::ranges::count(fields_, tidy_name(partition.column), &Field::name) == 0)
      fields_.push_back({.name = tidy_name(partition.column), .partition = partition.value});
  }
  check_names();
}

void ParquetFile::add_stored_fields(const ArrowSchema& schema) {
  int leaf = 0;
  for (const ArrowSchema* column : std::span(schema.children, schema.n_children)) {
    const ArrowType type(*column);
    Field field{tidy_name(column->name != nullptr ? column->name : ""), type.kind(), type, leaf};
    leaf += count_leaves(*column);
    // A first column without a name is the index that pandas or R wrote to a CSV file, which was then converted.
    if (is_unnamed_index(field.name) || (field.name.empty() && field.leaf == 0 && field.kind == CellKind::numbers)) {
      continue;
    }
    if (field.name.empty()) field.name = positional_name(fields_.size());
    fields_.push_back(std::move(field));
  }
}

void ParquetFile::arrange_index(std::string_view pandas_metadata) {
  const auto pandas = nlohmann::json::parse(pandas_metadata, nullptr, false);
  if (!pandas.contains("index_columns")) return;
  ptrdiff_t placed = 0;
  for (const nlohmann::json& level : pandas["index_columns"]) {
    const std::optional<Field> counting = counting_index(level, rows_);
    if (counting && std::ranges::count(fields_, counting->name, &Field::name) == 0)
      fields_.insert(fields_.begin() + placed++, *counting);
    if (!level.is_string()) continue;
    const auto first = fields_.begin() + placed;
    const auto stored = std::ranges::find(first, fields_.end(), tidy_name(level.get<std::string>()), &Field::name);
    if (stored == fields_.end()) continue;
    std::rotate(first, stored, stored + 1);
    ++placed;
  }
}

void ParquetFile::check_names() const {
  if (fields_.size() > kMaxColumns)
    refuse("{} has {} columns, and the limit is {}.", name_, fields_.size(), kMaxColumns);
  if (fields_.empty() && rows_ > 0) refuse("{} has no columns.", name_);
  std::set<std::string_view> seen;
  for (const Field& field : fields_) {
    if (!seen.insert(field.name).second)
      refuse("Two columns of {} are called {}. Rename one.", name_, excerpt(field.name));
  }
}

std::vector<std::string> ParquetFile::names() const { return collect<std::string>(fields_, &Field::name); }

std::vector<Guess> ParquetFile::guesses(const ReadOptions& options) {
  std::vector<Guess> guesses;
  const auto note = [&](bool given, std::string_view option, std::string_view effect) {
    if (given) guesses.push_back({"", fmt::format("{} {}", detail::spell_settings(setting(option)), effect), ""});
  };
  // They are no error, since they may be meant for a text file that the same command reads.
  constexpr std::string_view kNone = "is for text files, and has no effect on Parquet";
  note(!options.delimiter.empty(), "delimiter", kNone);
  note(!options.encoding.empty(), "encoding", kNone);
  note(options.header.has_value(), "header", kNone);
  note(options.skip_rows.has_value(), "skip_rows", kNone);
  note(options.header_rows.has_value(), "header_rows", kNone);
  constexpr std::string_view kOnStrings = "holds only for Parquet's columns of strings";
  note(!options.decimal.empty(), "decimal", kOnStrings);
  note(!options.date_order.empty(), "date_order", kOnStrings);
  return guesses;
}

void ParquetFile::choose(std::vector<Use> uses, std::optional<size_t> id) {
  uses_ = std::move(uses);
  id_ = id;
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Field& field = fields_[i];
    if (!is_read(i)) continue;
    if (field.kind == CellKind::unreadable) {
      refuse(
          "Column {} of {} holds {}, which manyfit does not read. Save it as columns of numbers, strings or dates, or "
          "leave it out of training with ⟦ignore={}⟧.",
          excerpt(field.name), name_, field.type->description(), as_argument(field.name));
    }
    if (field.kind == CellKind::text && uses_[i] == Use::number) uses_[i] = Use::text;
    if (field.type) leaves_.push_back(field.leaf);
  }
  std::ranges::sort(leaves_);
  constexpr size_t kBatchCells = size_t{1} << 20;
  batch_rows_ = std::clamp<size_t>(kBatchCells / (leaves_.size() + 1), 128, 65'536);
  if (!leaves_.empty()) stream_.emplace(*file_, name_, leaves_, batch_rows_);
}

std::optional<TableData> ParquetFile::next() {
  if (next_row_ == rows_) return std::nullopt;
  Released<ArrowArray> batch;
  if (stream_) stream_->next(batch);
  const size_t rows = stream_ ? static_cast<size_t>(batch.length) : std::min(batch_rows_, rows_ - next_row_);

  TableData table;
  table.columns.resize(fields_.size());
  parallel_for(fields_.size(),
               [&](size_t i, int /*worker*/) { table.columns[i] = read_column(i, array_of(i, batch), rows); });
  if (id_) table.ids = read_ids(fields_[*id_], array_of(*id_, batch), rows);
  table.origins.begin_file(0, name_, "row");
  table.origins.add({0, next_row_ + 1});
  next_row_ += rows;
  return table;
}

const ArrowArray* ParquetFile::array_of(size_t index, const ArrowArray& batch) const {
  if (!fields_[index].type || !is_read(index)) return nullptr;
  return batch.children[std::ranges::lower_bound(leaves_, fields_[index].leaf) - leaves_.begin()];
}

Column ParquetFile::read_column(size_t index, const ArrowArray* array, size_t rows) const {
  const Field& field = fields_[index];
  Column column{field.name};
  if (uses_[index] == Use::skip) {
    column.cells.append(missing_chunk(rows));
  } else if (uses_[index] == Use::text) {
    const auto labels = std::make_shared<Dictionary>();
    column.type = ColumnType::category;
    column.labels = labels;
    column.cells.append(read_labels(field, array, rows, *labels));
  } else {
    column.type = field.kind == CellKind::dates ? ColumnType::date : ColumnType::number;
    column.cells.append(read_numbers(field, array, rows));
  }
  return column;
}

Chunk ParquetFile::read_numbers(const Field& field, const ArrowArray* array, size_t rows) const {
  std::vector<double> values(rows);
  if (array != nullptr) {
    field.type->read_numbers(*array, values);
  } else {
    for (size_t row = 0; row < rows; ++row) values[row] = static_cast<double>(count_at(field, next_row_ + row));
  }
  for (const std::string& mark : missing_.own()) {
    const std::optional<double> marked =
        field.kind == CellKind::dates ? parse_date(mark, DateOrder::ymd) : parse_plain_number(mark, '.');
    if (marked) std::ranges::replace(values, *marked, kMissing);
  }
  return pack_column(values);
}

std::string_view ParquetFile::spell(const Field& field, const ArrowArray* array, size_t row,
                                    std::string& scratch) const {
  if (field.step != 0) return scratch = fmt::to_string(count_at(field, next_row_ + row));
  if (array == nullptr) return field.partition;
  const std::string_view text = field.type->spell(*array, row, scratch);
  if (text.size() > kMaxCellBytes) {
    refuse("Row {} of {} has a cell of {} bytes in column {}, and the limit is {}.", next_row_ + row + 1, name_,
           text.size(), excerpt(field.name), kMaxCellBytes);
  }
  if (valid_utf8_length(text) == text.size()) return text;
  repair_as_windows_1252(scratch = text);
  return scratch;
}

Chunk ParquetFile::read_labels(const Field& field, const ArrowArray* array, size_t rows, Dictionary& labels) const {
  std::vector<double> codes(rows);
  std::string scratch;
  for (size_t row = 0; row < rows; ++row) {
    const std::string_view text = trim(spell(field, array, row, scratch));
    codes[row] = missing_.anywhere(text) ? kMissing : labels.intern(text);
  }
  return pack_column(codes);
}

std::shared_ptr<const Ids> ParquetFile::read_ids(const Field& field, const ArrowArray* array, size_t rows) const {
  Ids ids{field.name};
  std::string scratch;
  for (size_t row = 0; row < rows; ++row) ids.cells.emplace_back(spell(field, array, row, scratch));
  return std::make_shared<Ids>(std::move(ids));
}

}  // namespace manyfit
