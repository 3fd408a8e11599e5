// All footers are read first, so that parts which do not belong together are refused before any rows are read.
#include "lib/io/parquet/read_parquet.hpp"

#include <array>
#include <cmath>
#include <iterator>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/memory_budget.hpp"
#include "lib/io/parquet/parquet_file.hpp"
#include "lib/io/table/convert.hpp"
#include "lib/io/table/identifiers.hpp"
#include "lib/io/table/infer.hpp"
#include "lib/io/table/spread.hpp"

namespace manyfit {
namespace {

/// The columns that all parts share, in the order of the first.
class Outline {
 public:
  struct Entry {
    std::string name;
    CellKind kind;
    std::string file;  // the first that shows the kind
  };

  /// A column that is `ignored` may be of any kind in each part.
  explicit Outline(std::vector<std::string> ignored) : ignored_(std::move(ignored)) {}

  const std::vector<Entry>& entries() const { return entries_; }
  const NameIndex& index() const { return index_; }

  void add(const std::vector<Entry>& part) {
    if (part.empty()) return;
    if (entries_.empty()) {
      entries_ = part;
      index_ = NameIndex(collect<std::string>(part, &Entry::name));
      first_file_ = part[0].file;
    }
    std::vector<bool> found(entries_.size());
    for (const Entry& entry : part) {
      const std::optional<size_t> place = index_.find(entry.name);
      if (!place || found[*place]) refuse_other_columns(entry.name, entry.file, first_file_);
      found[*place] = true;
      settle_kind(*place, entry);
    }
    for (size_t i = 0; i < found.size(); ++i) {
      if (!found[i]) refuse_other_columns(entries_[i].name, first_file_, part[0].file);
    }
  }

  /// With the parts of all `readers`.
  Outline of_all(const World& readers) const {
    std::vector<std::string> texts;
    for (const Entry& entry : entries_)
      texts.insert(texts.end(), {entry.name, {static_cast<char>(entry.kind)}, entry.file});
    const std::vector<size_t> starts = readers.starts(texts.size());
    texts = readers.concatenate(texts);
    Outline all(ignored_);
    for (int rank = 0; rank < readers.size(); ++rank) {
      std::vector<Entry> part;
      for (size_t i = starts[rank]; i < starts[rank + 1]; i += 3)
        part.push_back({texts[i], static_cast<CellKind>(texts[i + 1][0]), texts[i + 2]});
      all.add(part);
    }
    return all;
  }

 private:
  [[noreturn]] static void refuse_other_columns(std::string_view column, std::string_view has, std::string_view lacks) {
    refuse("{} has a column {} that {} lacks. Files that are read together need the same columns, in any order.", has,
           excerpt(column), lacks);
  }

  void settle_kind(size_t place, const Entry& entry) {
    Entry& known = entries_[place];
    if (known.kind == CellKind::nothing && entry.kind != known.kind) known = {known.name, entry.kind, entry.file};
    if (entry.kind == known.kind || entry.kind == CellKind::nothing) return;
    const std::vector<size_t> ignored = index_.require_all(ignored_, "⟦ignore⟧");
    if (std::ranges::find(ignored, place) == ignored.end()) {
      constexpr std::array kKinds{"nothing", "numbers", "dates", "text", "nested or binary values"};
      refuse("Column {} holds {} in {}, and {} in {}. Write all parts with one schema, or give ⟦ignore={}⟧.",
             excerpt(known.name), kKinds.at(static_cast<size_t>(known.kind)), known.file,
             kKinds.at(static_cast<size_t>(entry.kind)), entry.file, as_argument(known.name));
    }
    known.kind = CellKind::unreadable;
  }

  std::vector<std::string> ignored_;
  std::vector<Entry> entries_;
  NameIndex index_{{}};
  std::string first_file_;
};

ParquetFile open_part(const Source& source, const MissingMarks& missing) {
  OpenSource open = source.open();
  if (open.format != Format::parquet)
    refuse("{} is not a Parquet file, and cannot be joined to those that are.", open.stream->name());
  return {std::move(open), missing};
}

/// An ignored column is still read if it can be, since another option may name it.
std::vector<Use> choose_uses(const Outline& outline, const ReadOptions& options) {
  auto uses = collect<Use>(outline.entries(), [](const Outline::Entry& entry) {
    return entry.kind == CellKind::text ? Use::text : Use::number;
  });
  for (const size_t i : outline.index().require_all(options.categorical, "⟦categorical⟧")) uses[i] = Use::text;
  for (const size_t i : outline.index().require_all(options.ignore, "⟦ignore⟧")) {
    if (outline.entries()[i].kind == CellKind::unreadable) uses[i] = Use::skip;
  }
  return uses;
}

/// Joins the batches of this rank's parts.
class Rows {
 public:
  /// `rows` is how many there will be.
  Rows(const Outline& outline, const ReadOptions& options, size_t rows)
      : index_(outline.index()), uses_(choose_uses(outline, options)), all_rows_(rows) {
    if (!options.id.empty()) ids = Ids{index_.names()[index_.require(options.id, "⟦id⟧")]};
    for (size_t i = 0; i < uses_.size(); ++i) {
      labels_.push_back(uses_[i] == Use::text ? std::make_shared<Dictionary>() : nullptr);
      const bool dates = uses_[i] == Use::number && outline.entries()[i].kind == CellKind::dates;
      table.columns.push_back({outline.entries()[i].name, dates ? ColumnType::date : ColumnType::number});
      table.columns.back().labels = labels_.back();
    }
  }

  void read(ParquetFile& file) {
    const auto places = collect<size_t>(file.names(), [&](const std::string& name) { return *index_.find(name); });
    file.choose(collect<Use>(places, [&](size_t place) { return uses_[place]; }),
                ids ? NameIndex(file.names()).find(ids->column) : std::nullopt);
    while (const std::optional<TableData> batch = file.next()) {
      table.origins.append(batch->origins, table.rows());
      for (size_t i = 0; i < places.size(); ++i) append(places[i], batch->columns[i]);
      if (ids) std::ranges::copy(batch->ids->cells, std::back_inserter(ids->cells));
      bytes_ += ids ? batch->rows() * sizeof(std::string) : 0;
      // The rows to come are probably like these, but count on only half of that.
      const double ahead = 0.5 * static_cast<double>(all_rows_ - table.rows()) / static_cast<double>(table.rows());
      budget_.check(static_cast<double>(bytes_) * (1 + ahead), file.name());
    }
  }

  TableData table;
  std::optional<Ids> ids;

 private:
  void append(size_t place, const Column& more) {
    Cells cells = more.cells;
    if (const auto& labels = labels_[place]) {
      const size_t before = labels->bytes();
      cells = append_labels(more, *labels);
      bytes_ += 3 * (labels->bytes() - before);  // typing copies the labels twice
    }
    for (const Chunk& chunk : cells.chunks()) bytes_ += sizeof chunk + chunk.rows * chunk.stride * chunk.cell_bytes();
    table.columns[place].cells.append(cells);
  }

  const NameIndex& index_;
  std::vector<Use> uses_;
  size_t all_rows_;
  std::vector<std::shared_ptr<Dictionary>> labels_;  // null for numbers and dates
  MemoryBudget budget_;
  size_t bytes_ = 0;
};

void type_columns(TableData& table, Conventions conventions, const ReadOptions& options) {
  learn_conventions(table, conventions);
  // As text, infinity is refused with its row, unless its column is ignored.
  for (Column& column : table.columns) {
    const auto is_infinite = [](double value) { return std::isinf(value); };
    if (!column.labels && all_gather(column.cells).find(is_infinite) < table.rows())
      column = as_categories(std::move(column));
  }
  infer_types(table, 0, conventions, options);
  for (Column& column : table.columns) mark_identifier(column, is_identifier_name(column.name), table);
  if (conventions.decimal_certainty != Certainty::assumed) table.decimal = conventions.decimal;
}

}  // namespace

TableData read_parquet(std::span<const Source> sources, const ReadOptions& options, const World& readers) {
  const Conventions conventions = conventions_of(options, nullptr);
  Outline outline(options.ignore);
  std::vector<const Source*> with_rows;  // Spark and Dask write empty parts, not always with the table's columns
  size_t rows = 0;
  for (const Source& source : sources) {
    const ParquetFile file = open_part(source, conventions.missing);
    if (file.rows() == 0) continue;
    with_rows.push_back(&source);
    rows += file.rows();
    if (rows > kMaxRows) refuse("With {} the table has more than {} rows, which is the limit.", file.name(), kMaxRows);
    outline.add(collect<Outline::Entry>(file.fields(), [&](const ParquetFile::Field& field) {
      return Outline::Entry{field.name, field.kind, file.name()};
    }));
  }
  if (readers.size() > 1) outline = outline.of_all(readers);
  if (outline.entries().empty()) {
    refuse("{} has no rows{}.", sources[0].open().stream->name(), sources.size() > 1 ? ", nor has any other part" : "");
  }

  Rows all(outline, options, rows);
  for (const Source* source : with_rows) {
    ParquetFile file = open_part(*source, conventions.missing);
    all.read(file);
  }
  TableData table = readers.size() > 1 ? spread(std::move(all.table)) : std::move(all.table);
  if (all.ids && readers.size() > 1) all.ids->cells = readers.concatenate(all.ids->cells);
  if (all.ids) table.ids = std::make_shared<Ids>(std::move(*all.ids));
  table.guesses = ParquetFile::guesses(options);
  type_columns(table, conventions, options);
  return table;
}

}  // namespace manyfit
