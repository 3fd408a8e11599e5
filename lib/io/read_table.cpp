#include "lib/io/read_table.hpp"

#include "lib/core/fail.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/read_csv.hpp"
#include "lib/io/memory_budget.hpp"
#include "lib/io/numpy/array_table.hpp"
#include "lib/io/parquet/read_parquet.hpp"
#include "lib/io/table/convert.hpp"
#include "lib/io/table/infer.hpp"
#include "lib/io/table/spread.hpp"

namespace manyfit {
namespace {

TableData read_arrays(std::span<const Source> sources) {
  std::vector<TableData> parts;
  MemoryBudget budget;
  double bytes = 0;
  for (const Source& source : sources) {
    OpenSource open = source.open();
    if (!is_array(open.format))
      refuse("{} is {}, and cannot be joined to arrays.", open.stream->name(), describe(open.format));
    const ArrayTable array(std::move(open), ArrayTable::Part::features);
    bytes += static_cast<double>(array.rows()) * static_cast<double>(array.row_bytes());
    budget.check(bytes, array.name());
    parts.push_back(array.read(0, array.rows()));
    if (parts.back().names() != parts.front().names()) {
      refuse(
          "{} has {}, and the first file has {}. Files that are read together need the same columns; an array of "
          "targets goes with ⟦labels⟧.",
          array.name(), counted(parts.back().columns.size(), "column"), parts.front().columns.size());
    }
  }
  return concatenate(std::move(parts));
}

/// Numbers in an array have their type already. Its strings are judged like the cells of a text file.
void type_arrays(TableData& table, size_t first_from_array, const ReadOptions& options) {
  Conventions conventions = conventions_of(options, nullptr);
  for (Column& column : std::span(table.columns).subspan(first_from_array))
    apply_missing_marks(column, conventions.missing);
  if (first_from_array == 0) learn_conventions(table, conventions);
  infer_types(table, first_from_array, conventions, options);
  if (options.categorical.empty()) return;
  for (const size_t i : NameIndex(table.names()).require_all(options.categorical, "⟦categorical⟧")) {
    table.columns[i] = as_categories(std::move(table.columns[i]));
  }
}

/// Refuses a list that stands for other files here than on rank 0, as a folder does that holds one host's shards:
/// each rank would read a part of its own, and drop the rest. A file need not exist where it is not read.
void require_same_files(std::span<const Source> sources) {
  std::vector<size_t> marks;  // 0 for a file that is absent
  for (const Source& source : sources) {
    std::error_code absent;
    const size_t size = file_size(source.path(), absent);
    marks.push_back(absent ? 0 : size);
  }
  // Shards of arrays may all have one size. Opening every file on every rank would burden a shared disk.
  if (marks[0] != 0) marks[0] ^= std::hash<std::string_view>()(sources[0].open().stream->peek(4096));
  std::vector<size_t> first = marks;
  world().broadcast(first);
  for (size_t i = 0; i < marks.size(); ++i) {
    if (marks[i] == 0 || first[i] == 0 || marks[i] == first[i]) continue;
    refuse(
        "{} is not the file that rank 0 has in that place of the list. If each host has only its own shards, name all "
        "hosts' files one by one, in one order: each need exist only where it is read.",
        sources[i].path().string());
  }
}

/// Leaves this rank's run of the files, if there are enough for all, and returns whether it did.
bool keep_own_files(std::vector<Source>& sources) {
  const auto ranks = static_cast<size_t>(world().size());
  if (const size_t first = world().agree(sources.size()); first != sources.size())
    refuse("It finds {}, and rank 0 finds {}. All ranks must be given the same list.", counted(sources.size(), "file"),
           first);
  if (ranks == 1 || sources.size() < ranks) return false;
  require_same_files(sources);
  const auto start = [&](size_t rank) {
    return sources.begin() + static_cast<ptrdiff_t>(sources.size() * rank / ranks);
  };
  sources = std::vector(start(world().rank()), start(world().rank() + 1));
  return true;
}

}  // namespace

Table read_table(const std::filesystem::path& path, const ReadOptions& options) {
  return read_table(std::span(&path, 1), options);
}

Table read_table(std::span<const std::filesystem::path> paths, const ReadOptions& options) {
  return read_table(paths, options, "");
}

Table read_table(std::span<const std::filesystem::path> paths, const ReadOptions& options,
                 const std::string& trained_encoding) {
  std::vector<Guess> skipped;
  std::vector<Source> sources = list_sources(paths, skipped);
  const bool spreads = options.split_files && keep_own_files(sources);
  const World& readers = spreads ? world() : alone();
  for (Source& source : sources) source.keep();
  const Format format = readers.agree(sources.front().open().format);
  TableData table;
  if (format == Format::text) table = read_csv(sources, options, trained_encoding, readers);
  if (format == Format::parquet) table = read_parquet(sources, options, readers);
  if (is_array(format)) table = spreads ? spread(read_arrays(sources)) : read_arrays(sources);
  const size_t first_from_array = is_array(format) ? 0 : table.columns.size();
  if (!options.labels.empty()) {
    const ArrayTable labels = open_labels(options.labels);
    check_label_count(labels, table.rows());
    add_labels(table, labels, 0);
  }
  if (first_from_array < table.columns.size()) type_arrays(table, first_from_array, options);
  table.guesses.insert(table.guesses.begin(), skipped.begin(), skipped.end());
  table.missing_marks = options.missing;
  table.encoding = options.encoding;
  for (std::string& mark : table.missing_marks) repair_as_windows_1252(mark);
  return to_table(std::move(table));
}

}  // namespace manyfit
