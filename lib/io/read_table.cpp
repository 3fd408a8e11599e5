#include <manyfit/table.hpp>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/read_csv.hpp"
#include "lib/io/memory_budget.hpp"
#include "lib/io/numpy/array_table.hpp"
#include "lib/io/table/convert.hpp"
#include "lib/io/table/tidy_labels.hpp"

namespace manyfit {
namespace {

TableData read_arrays(std::span<const Source> sources) {
  std::vector<TableData> parts;
  MemoryBudget budget;
  double bytes = 0;
  for (const Source& source : sources) {
    OpenSource open = source.open();
    if (open.format == Format::text) refuse("{} is text, and cannot be joined to arrays.", open.stream->name());
    const ArrayTable array(std::move(open), ArrayTable::Part::features);
    bytes += static_cast<double>(array.rows()) * static_cast<double>(array.row_bytes());
    budget.check(bytes, array.name());
    parts.push_back(array.read(0, array.rows()));
    if (parts.back().names() != parts.front().names()) {
      refuse(
          "{} has {}, and the first file has {}. Files that are read together need the same columns; an array of "
          "targets goes with --labels.",
          array.name(), counted(parts.back().columns.size(), "column"), parts.front().columns.size());
    }
  }
  return concatenate(std::move(parts));
}

/// Arrays bring their own types, so all that is left is what the user asked for.
void apply_options(TableData& table, size_t first_from_array, const ReadOptions& options) {
  const MissingMarks missing(options.missing);
  for (Column& column : std::span(table.columns).subspan(first_from_array)) {
    apply_missing_marks(column, missing);
    if (column.labels) tidy_labels(column, missing, LetterCase::matters, table);
  }
  if (options.categorical.empty()) return;
  for (const size_t i : NameIndex(table.names()).require_all(options.categorical, "--categorical")) {
    table.columns[i] = as_categories(std::move(table.columns[i]));
  }
}

}  // namespace

Table read_table(const std::filesystem::path& path, const ReadOptions& options) {
  return read_table(std::span(&path, 1), options);
}

Table read_table(std::span<const std::filesystem::path> paths, const ReadOptions& options) {
  std::vector<Source> sources = list_sources(paths);
  for (Source& source : sources) source.keep();
  const bool text = sources.front().open().format == Format::text;
  TableData table = text ? read_csv(sources, options) : read_arrays(sources);
  const size_t first_from_array = text ? table.columns.size() : 0;
  if (!options.labels.empty()) {
    const ArrayTable labels = open_labels(options.labels);
    check_label_count(labels, table.rows());
    add_labels(table, labels, 0);
  }
  apply_options(table, first_from_array, options);
  table.missing_marks = options.missing;
  for (std::string& mark : table.missing_marks) repair_as_windows_1252(mark);
  return Table(std::move(table));
}

}  // namespace manyfit
