#include "lib/io/table_reader.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "lib/core/fail.hpp"
#include "lib/io/csv/block.hpp"
#include "lib/io/numpy/array_table.hpp"
#include "lib/io/parquet/parquet_file.hpp"
#include "lib/io/table/identifiers.hpp"
#include "lib/io/table/match.hpp"

namespace manyfit {

class TableReader::State {
 public:
  State(const std::vector<std::filesystem::path>& paths, Schema schema, ReadOptions options)
      : schema_(std::move(schema)), options_(std::move(options)) {
    sources_ = list_sources(paths, guesses_);
    if (!options_.labels.empty()) labels_.emplace(open_labels(options_.labels));
    open_next_file();
  }

  std::optional<TableData> next() {
    while (true) {
      std::optional<TableData> rows = next_rows();
      if (rows && rows->rows() > 0) return conform(std::move(*rows));
      if (rows) continue;
      // Spark and Dask write empty parts.
      const bool may_be_empty = parquet_ && next_source_ < sources_.size();
      if (rows_ == 0 && !may_be_empty) refuse("{} has a header and no rows.", name_);
      if (next_source_ == sources_.size()) break;
      open_next_file();
    }
    if (labels_) check_label_count(*labels_, rows_);
    return std::nullopt;
  }

  const Schema& schema() const { return schema_; }

 private:
  void open_next_file() {
    OpenSource source = sources_[next_source_++].open();
    name_ = source.stream->name();
    csv_.reset();
    array_.reset();
    parquet_.reset();
    array_row_ = 0;
    date_orders_.assign(schema_.columns.size(), std::nullopt);
    const std::vector<std::string> labels = labels_ ? labels_->read(0, 0).names() : std::vector<std::string>();

    if (source.format == Format::text) {
      const Layout& layout = csv_.emplace(std::move(source.stream), options_, schema_.encoding, &schema_).layout();
      conventions_ = layout.conventions;
      guesses_.insert(guesses_.end(), layout.doubts.begin(), layout.doubts.end());
      match(layout.names(), layout.header.empty() ? width_without_header(layout) : 0, 0, labels);
      choose_uses(layout);
    } else if (source.format == Format::parquet) {
      open_parquet(std::move(source), labels);
    } else {
      const TableData head = array_.emplace(std::move(source), ArrayTable::Part::features).read(0, 0);
      conventions_ = conventions_of(options_, &schema_);
      match(head.names(), array_->positional(), head.default_targets.size(), labels);
    }
  }

  void open_parquet(OpenSource source, const std::vector<std::string>& labels) {
    conventions_ = conventions_of(options_, &schema_);
    if (next_source_ == 1) std::ranges::move(ParquetFile::guesses(options_), std::back_inserter(guesses_));
    if (parquet_.emplace(std::move(source), conventions_.missing).rows() == 0) return;
    match(parquet_->names(), 0, 0, labels);
    uses_.assign(parquet_->fields().size(), Use::skip);
    for (size_t i = 0; i < places_.size(); ++i) {
      const bool has_labels =
          schema_.columns[i].type == ColumnType::category || schema_.columns[i].type == ColumnType::text;
      if (places_[i] && *places_[i] < uses_.size()) uses_[*places_[i]] = has_labels ? Use::text : Use::number;
    }
    parquet_->choose(uses_, id_);
  }

  std::optional<TableData> next_rows() {
    if (parquet_) return parquet_->next();
    return csv_ ? next_text_rows() : next_array_rows();
  }

  /// Columns that are empty so far may be real ones, or the work of a delimiter at the end of each line.
  size_t width_without_header(const Layout& layout) const {
    const auto targets = static_cast<size_t>(std::ranges::count(schema_.columns, true, &Schema::Column::target));
    for (const size_t width : {schema_.columns.size(), schema_.columns.size() - targets}) {
      if (width == layout.fields.size()) return width;
    }
    return layout.required_cells;
  }

  /// `positional` is the count of columns without names, or 0 if they have names.
  void match(std::vector<std::string> names, size_t positional, size_t own_labels,
             const std::vector<std::string>& labels) {
    const size_t width = names.size();
    id_ = place_of_id(schema_, options_, NameIndex(names), positional);
    if (positional == 0) {
      names.insert(names.end(), labels.begin(), labels.end());
      places_ = match_by_name(
          schema_, csv_ ? NameIndex(names, csv_->layout().garbled, csv_->layout().repeated) : NameIndex(names), name_);
      return;
    }
    const size_t targets = labels.empty() ? own_labels : labels.size();
    places_ = array_ ? match_array(schema_, positional, array_->read(0, 0).row_shape, targets, name_)
                     : match_by_position(schema_, positional, targets, name_);
    for (std::optional<size_t>& place : places_) {
      if (place && *place >= positional && !labels.empty()) *place += width - positional;
    }
    const auto has_name = [](const Schema::Column& column) {
      return !column.target && !is_positional_name(column.name);
    };
    if (std::ranges::any_of(schema_.columns, has_name)) {
      guesses_.push_back({"", "the columns have no names, so they are taken in the order of training", ""});
    }
  }

  void choose_uses(const Layout& layout) {
    uses_.assign(layout.fields.size(), Use::skip);
    for (size_t i = 0; i < places_.size(); ++i) {
      if (!places_[i] || *places_[i] >= uses_.size()) continue;
      const bool plain = schema_.columns[i].type == ColumnType::number && layout.fields[*places_[i]].plain_numbers &&
                         !conventions_.doubts_points();
      uses_[*places_[i]] = plain ? Use::number : Use::text;
    }
    if (id_) uses_[*id_] = Use::text;
  }

  std::optional<TableData> next_array_rows() {
    constexpr size_t kPieceBytes = size_t{1} << 22;
    const size_t count = std::min(array_->rows() - array_row_, std::max<size_t>(1, kPieceBytes / array_->row_bytes()));
    if (count == 0) return std::nullopt;
    return array_->read(std::exchange(array_row_, array_row_ + count), count);
  }

  /// A piece in which a number column meets something else is parsed again with that column as text.
  Block parse(Piece& piece, std::vector<Use>& uses) {
    if (const std::string garbled = csv_->decode(piece); !garbled.empty() && !std::exchange(told_of_garbling_, true))
      guesses_.push_back(garbling_guess(garbled));
    Block block = parse_piece(piece, csv_->layout(), uses, BlankRows::keep, id_);
    if (block.misfits.empty()) return block;
    for (const size_t field : block.misfits) uses[field] = Use::text;
    return parse_piece(piece, csv_->layout(), uses, BlankRows::keep, id_);
  }

  std::optional<TableData> next_text_rows() {
    std::optional<Piece> piece = csv_->next();
    if (!piece) return std::nullopt;
    std::vector<Use> uses = uses_;
    Block block = parse(*piece, uses);

    TableData table;
    auto numbers = block.numbers.begin();
    auto texts = block.texts.begin();
    for (size_t i = 0; i < uses.size(); ++i) {
      Column& column = table.columns.emplace_back(Column{csv_->layout().fields[i].name});
      if (uses[i] == Use::text) {
        column.type = ColumnType::category;
        column.labels = std::make_shared<Dictionary>(std::move(texts->dictionary));
        column.cells.append(pack_column(texts++->codes));
      } else {
        column.cells.append(uses[i] == Use::number ? std::move(*numbers++) : missing_chunk(block.rows));
      }
    }
    if (id_)
      table.ids = std::make_shared<Ids>(Ids{options_.id.empty() ? schema_.id : options_.id, std::move(block.ids)});
    table.origins.begin_file(0, name_, "line");
    for (const Origins::Mark& mark : block.marks) table.origins.add(mark);
    skipped_.add(block.skipped);
    if (piece->last) std::ranges::move(std::exchange(skipped_, {}).guesses(), std::back_inserter(guesses_));
    return table;
  }

  /// The schema's columns, with its names and types.
  TableData conform(TableData raw) {
    if (labels_) add_labels(raw, *labels_, rows_);
    rows_ += raw.rows();
    TableData table;
    table.origins = std::move(raw.origins);
    table.row_shape = std::move(raw.row_shape);
    if (id_) table.ids = raw.ids ? raw.ids : spelled_as_ids(raw.columns[*id_]);
    table.guesses = std::exchange(guesses_, {});
    table.read_for_model = true;
    Conventions conventions = conventions_;
    for (size_t i = 0; i < places_.size(); ++i) {
      if (!places_[i]) continue;
      Column& column = raw.columns[*places_[i]];
      if (array_ || *places_[i] >= uses_.size()) apply_missing_marks(column, conventions_.missing);
      // Once dates have been read in one order, the rest of the file must keep to it.
      conventions.date_order = date_orders_[i] ? date_orders_[i] : conventions_.date_order;
      conventions.date_certainty = date_orders_[i] ? Certainty::ordered : conventions_.date_certainty;
      column = as_trained(std::move(column), schema_.columns[i], conventions, table.origins, &table.guesses);
      if (!column.date_order.empty()) date_orders_[i] = date_order_named(column.date_order);
      column.name = schema_.columns[i].name;
      table.columns.push_back(std::move(column));
    }
    return table;
  }

  std::vector<Source> sources_;
  size_t next_source_ = 0;
  Schema schema_;
  ReadOptions options_;
  std::optional<ArrayTable> labels_;
  size_t rows_ = 0;
  bool told_of_garbling_ = false;

  // The open file.
  std::string name_;
  std::optional<CsvFile> csv_;
  std::optional<ArrayTable> array_;
  std::optional<ParquetFile> parquet_;
  size_t array_row_ = 0;
  Places places_;
  std::optional<size_t> id_;
  std::vector<Use> uses_;
  Conventions conventions_;
  std::vector<std::optional<DateOrder>> date_orders_;
  std::vector<Guess> guesses_;
  Skipped skipped_;
};

TableReader::TableReader(const std::vector<std::filesystem::path>& paths, Schema schema, ReadOptions options)
    : state_(std::make_unique<State>(paths, std::move(schema), std::move(options))) {}
TableReader::~TableReader() = default;

std::optional<Table> TableReader::next() {
  std::optional<TableData> rows = state_->next();
  return rows ? std::optional(to_table(std::move(*rows))) : std::nullopt;
}

Table TableReader::read_all() {
  std::vector<TableData> parts;
  while (std::optional<TableData> rows = state_->next()) parts.push_back(std::move(*rows));
  // An optional column is kept only if every file has it.
  for (const Schema::Column& optional : state_->schema().columns) {
    if (optional.need != Schema::Need::optional) continue;
    const auto named = [&](const Column& column) { return column.name == optional.name; };
    if (std::ranges::all_of(parts, [&](const TableData& part) { return std::ranges::any_of(part.columns, named); }))
      continue;
    for (TableData& part : parts) std::erase_if(part.columns, named);
  }
  return to_table(concatenate(std::move(parts)));
}

}  // namespace manyfit
