#include "lib/io/table/spread.hpp"

#include <utility>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

void require_same_columns(const TableData& own) {
  const std::vector<std::string> first =
      world().concatenate(world().rank() == 0 ? own.names() : std::vector<std::string>());
  if (own.names() != first) {
    refuse(
        "Its files have the columns {}, and the first file has {}. Files that are read together need the same columns.",
        list_excerpts(own.names()), list_excerpts(first));
  }
  for (const Column& column : own.columns) {
    const bool has_labels = column.labels != nullptr;
    if (world().agree(has_labels) != has_labels || world().agree(column.type) != column.type)
      refuse("Column {} holds one kind of values in one file, and another in another.", excerpt(column.name));
  }
}

/// Codes are given in order of arrival, as if one process had read all the files.
void join_labels(Column& column) {
  std::vector<std::string> own(column.labels->size());
  for (size_t code = 0; code < own.size(); ++code) own[code] = (*column.labels)[code];
  const auto all = std::make_shared<Dictionary>();
  for (const std::string& label : world().concatenate(own)) all->intern(label);
  column.cells = column.cells.looked_up(collect<double>(own, [&](const auto& label) { return all->intern(label); }));
  column.labels = all;
}

void join_guesses(TableData& table) {
  std::vector<std::string> texts;
  for (const Guess& guess : std::exchange(table.guesses, {}))
    texts.insert(texts.end(), {guess.column, guess.text, guess.flag, guess.notable ? "notable" : ""});
  texts = world().concatenate(texts);
  for (size_t i = 0; i < texts.size(); i += 4)
    table.note({texts[i], texts[i + 1], texts[i + 2], !texts[i + 3].empty()});
}

}  // namespace

TableData spread(TableData own) {
  require_same_columns(own);
  const auto starts = std::make_shared<const std::vector<size_t>>(world().starts(own.rows()));
  if (starts->back() > kMaxRows) refuse("The files have {} rows, and the limit is {}.", starts->back(), kMaxRows);
  for (Column& column : own.columns) {
    if (column.labels) join_labels(column);
    column.cells = column.cells.spread(starts);
  }
  own.origins = own.origins.of_all_ranks((*starts)[world().rank()]);
  join_guesses(own);
  for (const std::string& sample : world().concatenate(std::vector{std::exchange(own.garbled, {})})) {
    if (own.garbled.empty()) own.garbled = sample;
  }
  return own;
}

bool is_spread(const TableData& table) { return !table.columns.empty() && table.columns[0].cells.starts() != nullptr; }

std::vector<size_t> starts_of_ranks(const TableData& table) {
  if (is_spread(table)) return *table.columns[0].cells.starts();
  std::vector<size_t> starts(world().size() + 1);
  for (size_t rank = 0; rank < starts.size(); ++rank) starts[rank] = table.rows() * rank / world().size();
  return starts;
}

TableData slice(TableData table, size_t first, size_t last) {
  for (Column& column : table.columns) column.cells = column.cells.slice(first, last);
  table.origins.skip(first);
  return table;
}

}  // namespace manyfit
