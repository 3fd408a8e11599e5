#include "lib/io/csv/layout/layout.hpp"

#include <cmath>
#include <set>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/layout/delimiter.hpp"
#include "lib/io/csv/layout/doubts.hpp"
#include "lib/io/csv/layout/header.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

constexpr size_t kSampleRows = 200;
constexpr size_t kFewestSampleRows = 30;

/// What stands above the table: blank lines, comments, and Excel's "sep=;".
struct Prologue {
  struct Comment {
    std::string_view text;
    size_t line;
  };

  std::string_view rest;
  size_t lines = 0;
  std::vector<Comment> comments{};
  char delimiter = 0;
};

Prologue read_prologue(std::string_view sample, size_t skipped, const MissingMarks& missing) {
  Prologue prologue{sample, skipped};
  while (!prologue.rest.empty()) {
    const size_t end = std::min(prologue.rest.find_first_of("\r\n"), prologue.rest.size());
    const std::string_view whole = prologue.rest.substr(0, end);
    const std::string_view line = trim(whole);
    const std::string_view first_cell = line.substr(0, line.find_first_of(",;|\t "));
    if (whole.size() == 5 && equal_ignoring_case(whole.substr(0, 4), "sep=")) {
      prologue.delimiter = delimiter_named(whole.substr(4));
    } else if (line.starts_with('#') && !missing.among_labels(first_cell)) {
      prologue.comments.push_back({line, prologue.lines + 1});
    } else if (!line.empty()) {
      return prologue;
    }
    prologue.rest.remove_prefix(end);
    if (!take_prefix(prologue.rest, "\r\n") && !prologue.rest.empty()) prologue.rest.remove_prefix(1);
    ++prologue.lines;
  }
  return prologue;
}

std::vector<SampleRow> first_rows(const Prologue& prologue, const Layout& layout, size_t header_rows) {
  std::vector<SampleRow> rows =
      sample_rows(prologue.rest, layout.dialect, prologue.lines + 1, {kSampleRows, kFewestSampleRows + header_rows});
  for (const SampleRow& row : rows) {
    if (row.cells.size() <= kMaxColumns) continue;
    refuse("Line {} of {} has more than {} cells, which is the limit on columns.", row.line, layout.file, kMaxColumns);
  }
  if (!rows.empty()) return rows;
  Record record;
  for (RecordReader reader(prologue.rest, layout.dialect, prologue.lines + 1); reader.next(record);) {
    if (record.open_quote_line != 0)
      refuse(
          "The quote that opens on line {} of {} is not closed. Close it or, if the table starts below it, give "
          "⟦skip_rows={}⟧.",
          record.open_quote_line, layout.file, record.open_quote_line);
  }
  refuse("{} is empty: it has no rows.", layout.file);
}

/// NumPy writes its header as a comment, and often with commas whatever parts the numbers.
std::vector<std::string> names_in_comment(std::string_view comment, Dialect dialect, size_t width) {
  if (!equal_ignoring_case(comment.substr(0, 5), "# of ")) take_prefix(comment, "#");
  Record record;
  for (const char delimiter : {',', dialect.delimiter}) {
    if (RecordReader(comment, {delimiter}).next(record) && record.cells.size() == width && width > 1 &&
        !std::ranges::all_of(record.cells, looks_like_number)) {
      return {record.cells.begin(), record.cells.end()};
    }
  }
  return {};
}

/// R's write.table and a printed data frame put a name or a number before each row, and no name above them.
bool has_row_names(const Layout& layout, const SampleRow& header, std::span<const SampleRow> body) {
  std::set<std::string_view> seen;
  const auto fits = [&](const SampleRow& row) {
    return row.cells.size() == layout.header.size() + 1 && seen.insert(row.cells[0]).second;
  };
  const auto counts_from = [&](size_t first) {
    return body.size() > 1 && body[0].cells[0] == std::to_string(first) &&
           body.back().cells[0] == std::to_string(first + body.size() - 1) &&
           layout.dialect.delimiter == Dialect::kBlanks;
  };
  const auto is_numbered = [](const SampleRow& row) {
    return !row.indented && std::ranges::all_of(row.cells[0], is_digit);
  };
  const bool printed =
      header.indented && layout.dialect.delimiter == Dialect::kBlanks && std::ranges::all_of(body, is_numbered);
  const auto ends_empty = [](const SampleRow& row) { return row.cells.back().empty(); };
  return !body.empty() && std::ranges::all_of(body, fits) && !std::ranges::all_of(body, ends_empty) &&
         ((header.quoted && body[0].quoted) || printed || counts_from(0) || counts_from(1));
}

/// No column keeps a name that several have, so that no flag picks one of them by chance.
void number_repeats(Layout& layout, std::map<std::string, std::vector<size_t>>& places) {
  for (const auto& [name, columns] : places) {
    if (columns.size() < 2) continue;
    std::vector<std::string> numbered;
    for (const size_t column : columns) {
      std::string& own = numbered.emplace_back(numbered_name(name, numbered.size() + 1));
      while (!places.emplace(own, std::vector{column}).second) own += '_';
      layout.fields[column].name = own;
    }
    const std::string which =
        columns.size() == 2 ? fmt::format(": columns {} and {}", columns[0] + 1, columns[1] + 1) : "";
    layout.repeated.emplace(name, fmt::format("{} columns of {} are called {}{}. They are read as {}.",
                                              columns.size() == 2 ? "Two" : "Several", layout.file, excerpt(name),
                                              which, list_excerpts(numbered)));
    layout.guesses.push_back(
        {"", fmt::format("the columns called {} are {}", excerpt(name), list_excerpts(numbered)), ""});
  }
}

void name_fields(Layout& layout, const std::vector<std::string>& names) {
  std::map<std::string, std::vector<size_t>> places;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].size() > kMaxCellBytes)
      refuse("The name of column {} of {} is longer than {} bytes.", i + 1, layout.file, kMaxCellBytes);
    layout.fields.push_back({compose_accents(names[i]), !names[i].empty()});
    if (names[i].empty()) continue;
    layout.required_cells = i + 1;
    places[layout.fields[i].name].push_back(i);
  }
  number_repeats(layout, places);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) continue;
    layout.fields[i].name = positional_name(i);
    while (places.contains(layout.fields[i].name)) layout.fields[i].name += '_';
  }
}

/// Rows may stop before the last named columns if the sample has nothing in them, and a model needs none of them.
size_t count_fewest_cells(const Layout& layout, std::span<const SampleRow> body, const NameIndex& needed) {
  size_t fewest = 0;
  bool any_whole = false;
  for (const SampleRow& row : body) {
    if (row.cells == layout.header || std::ranges::count(layout.beside_header, row.cells) > 0) continue;
    fewest = std::max(fewest, count_to_last_filled(row));
    any_whole = any_whole || row.cells.size() >= layout.required_cells;
  }
  // Unless some row bears the header out, it may be a title, or have names with blanks in them.
  const bool plain_header = layout.beside_header.empty() && layout.numeric_names == 0 &&
                            layout.dialect.delimiter != Dialect::kBlanks && 2 * fewest > layout.required_cells;
  if (layout.header.empty() || fewest < 2 || !(any_whole || plain_header)) return layout.required_cells;
  for (size_t i = fewest; i < layout.required_cells; ++i) {
    if (needed.find(layout.fields[i].name)) fewest = i + 1;
  }
  return std::min(fewest, layout.required_cells);
}

void settle_decimal(Layout& layout, std::span<const SampleRow> body, const std::vector<bool>& typed,
                    const Schema* schema) {
  size_t commas = 0;
  size_t points = 0;
  for (const SampleRow& row : body) {
    for (size_t i = 0; i < std::min(row.cells.size(), typed.size()); ++i) {
      if (!typed[i]) continue;
      if (const std::optional<char> proof = proven_decimal(row.cells[i])) ++(proof == ',' ? commas : points);
    }
  }
  Conventions& conventions = layout.conventions;
  if (commas + points > 0) {
    conventions.decimal = commas > points ? ',' : '.';
    conventions.decimal_certainty = Certainty::proven;
  } else if (schema != nullptr && !schema->decimal.empty() && !conventions.comma_delimited) {
    // Semicolons mostly come with decimal commas, so training's points say little about such a file.
    conventions.decimal = schema->decimal[0];
    if (conventions.decimal == ',' || !conventions.semicolons) conventions.decimal_certainty = Certainty::proven;
  }
  if (commas + points > 0) {
    layout.guesses.push_back(
        {"", fmt::format("'{}' marks decimals", conventions.decimal), "--decimal", commas > points});
  }
}

void sample_fields(Layout& layout, std::span<const SampleRow> body) {
  constexpr size_t kMostSpellings = 32;
  for (const SampleRow& row : body) {
    if (row.cells == layout.header || layout.is_comment(row.cells[0], row.cells.size())) continue;
    for (size_t i = 0; i < std::min(row.cells.size(), layout.fields.size()); ++i) {
      Layout::Field& field = layout.fields[i];
      const std::optional<double> value = plain_cell(row.cells[i], layout);
      field.plain_numbers = field.plain_numbers && value;
      if (value && !std::isnan(*value) && field.spellings.size() < kMostSpellings)
        field.spellings.emplace(*value, row.cells[i]);
    }
  }
}

void settle_delimiter(Layout& layout, const Prologue& prologue, const ReadOptions& options) {
  char& delimiter = layout.dialect.delimiter;
  if (!options.delimiter.empty()) {
    delimiter = delimiter_named(options.delimiter);
  } else {
    delimiter = prologue.delimiter != 0 ? prologue.delimiter : guess_delimiter(prologue.rest);
    layout.guesses.push_back(
        {"", "cells are separated by " + describe_delimiter(delimiter), "--delimiter", delimiter != ','});
  }
  layout.conventions.comma_delimited = delimiter == ',';
  layout.conventions.semicolons = delimiter == ';';
}

/// Sets the header, the fields and the line where data starts.
void settle_names(Layout& layout, std::span<const SampleRow> rows, const Heading& heading, Prologue prologue,
                  std::optional<bool> header) {
  const std::span<const SampleRow> body = rows.subspan(heading.data);
  layout.data_line = heading.data > 0 ? rows[heading.data - 1].next_line : prologue.lines + 1;
  size_t header_line = 1;
  if (heading.header) {
    layout.header = rows[*heading.header].cells;
    header_line = rows[*heading.header].line;
  } else if (header != false && !prologue.comments.empty()) {
    layout.header = names_in_comment(prologue.comments.back().text, layout.dialect, body[0].cells.size());
    header_line = prologue.comments.back().line;
    if (!layout.header.empty()) prologue.comments.pop_back();
  }
  layout.lines_above_header = header_line - 1;

  std::vector<std::string> names = heading.header ? heading.names : layout.header;
  if (names.empty()) {
    names.resize(body[0].cells.size());
    for (const SampleRow& row : body) {
      layout.required_cells = std::max(layout.required_cells, std::min(names.size(), count_to_last_filled(row)));
    }
    if (header != false)
      layout.guesses.push_back({"", "there is no header, so the columns are c1, c2, ...", "--header"});
  } else {
    const bool plain = header_line == 1 && heading.header && std::ranges::none_of(names, looks_like_number);
    if (header != true)
      layout.guesses.push_back({"", fmt::format("line {} names the columns", header_line), "--no-header", !plain});
    if (heading.header && names == layout.header && has_row_names(layout, rows[*heading.header], body))
      names.emplace(names.begin());
  }
  name_fields(layout, names);
  layout.numeric_names = static_cast<size_t>(std::ranges::count_if(layout.header, looks_like_number));
  // Excel can end every line with thousands of delimiters. Only the columns that may hold something are kept.
  constexpr size_t kMostUnnamed = 16;
  size_t used = layout.required_cells;
  for (const SampleRow& row : body) used = std::max(used, count_to_last_filled(row));
  layout.fields.resize(std::min(layout.fields.size(), used + kMostUnnamed));

  if (!prologue.comments.empty())
    layout.guesses.push_back(
        {"", fmt::format("skipped {} at the top", counted(prologue.comments.size(), "comment line")), ""});
}

/// Tells of the rows above the data that give no names, unless the user has counted them as the header.
void report_titles(Layout& layout, std::span<const SampleRow> rows, const Heading& heading, bool counted_rows) {
  for (size_t i = 0; i < heading.data; ++i) {
    if (i == heading.header || rows[i].cells == layout.header) continue;
    if (i >= heading.top) layout.beside_header.push_back(rows[i].cells);
    const auto text = std::ranges::find_if_not(rows[i].cells, &std::string::empty);
    const auto uses_text = [&](const std::string& name) { return name.starts_with(*text) || name.ends_with(*text); };
    if (heading.names != layout.header && std::ranges::any_of(heading.names, uses_text)) continue;
    if (!counted_rows || i < heading.top) layout.doubts.push_back(title_guess(rows[i].line, *text));
  }
  const size_t last = heading.data - 1;
  if (counted_rows && last > heading.top && looks_like_data(rows, last, heading, layout)) {
    layout.doubts.push_back({"",
                             fmt::format("line {} of {} is taken as a row of the header, but looks like data",
                                         rows[last].line, layout.file),
                             "--header-rows"});
  }
}

/// Whether there is a header, as far as the user has said.
std::optional<bool> header_of(const ReadOptions& options) {
  if (!options.header_rows) return options.header;
  const size_t count = *options.header_rows;
  if (count > kMaxHeaderRows)
    refuse("⟦header_rows⟧ can be {} at most. Pass over a preamble with ⟦skip_rows⟧.", kMaxHeaderRows);
  if (options.header == (count == 0))
    refuse("Give ⟦header_rows={}⟧ or {}, not both.", count, count == 0 ? "⟦header=true⟧" : "⟦header=false⟧");
  return count > 0;
}

/// The rows that the user counts as the header may start with #, and so have been taken for comments.
void restore_commented_header(std::vector<SampleRow>& rows, Prologue& prologue, const Layout& layout, size_t count) {
  const size_t width = rows[0].cells.size();
  for (; count > 0 && !prologue.comments.empty(); --count) {
    const auto [text, line] = prologue.comments.back();
    std::vector<std::string> names = names_in_comment(text, layout.dialect, width);
    if (names.empty()) return;
    rows.insert(rows.begin(), {std::move(names), line, line + 1});
    prologue.comments.pop_back();
  }
}

NameIndex trained_names(const Schema* schema, bool only_needed) {
  std::vector<std::string> names;
  for (size_t i = 0; schema != nullptr && i < schema->columns.size(); ++i) {
    if (!only_needed || schema->columns[i].need != Schema::Need::unused) names.push_back(schema->columns[i].name);
  }
  return NameIndex(std::move(names));
}

}  // namespace

Guess title_guess(size_t line, std::string_view text) {
  return {"", fmt::format("skipped line {} ({}) as a title, a note or units", line, excerpt(text)), ""};
}

std::vector<std::string> Layout::names() const { return collect<std::string>(fields, &Field::name); }

bool Layout::is_comment(std::string_view first_cell, size_t cells) const {
  return first_cell.starts_with('#') && !conventions.missing.among_labels(first_cell) &&
         (hash_starts_comment || cells < required_cells || cells > fields.size());
}

std::optional<double> plain_cell(std::string_view cell, const Layout& layout) {
  const MissingMarks& missing = layout.conventions.missing;
  if (missing.anywhere(cell)) return kMissing;
  if (const std::optional<double> value = parse_plain_number(cell, layout.dialect.decimal)) {
    if (missing.matches(*value)) return kMissing;
    return std::isinf(*value) || has_leading_zero(cell) ? std::nullopt : value;
  }
  return missing.among_numbers(cell) ? std::optional(kMissing) : std::nullopt;
}

Layout find_layout(std::string_view sample, const std::string& file, const ReadOptions& options, const Schema* schema) {
  Layout layout;
  layout.file = file;
  layout.conventions = conventions_of(options, schema);
  const std::optional<bool> header = header_of(options);
  const size_t skipped = options.skip_rows.value_or(0);
  const size_t header_rows = options.header_rows.value_or(0);
  Prologue prologue = read_prologue(sample, skipped, layout.conventions.missing);
  // Where every line starts with #, as colours do, they are not comments.
  if (prologue.rest.empty() && prologue.comments.size() > 1) prologue = {sample, skipped};
  if (prologue.rest.empty() && skipped > 0)
    refuse("{} has no rows after line {}. Give a smaller ⟦skip_rows⟧.", file, skipped);
  settle_delimiter(layout, prologue, options);

  std::vector<SampleRow> rows = first_rows(prologue, layout, header_rows);
  const NameIndex known = trained_names(schema, false);
  if (header_rows > 0 && (options.skip_rows || !find_heading(rows, {layout.conventions.missing, {}, &known}).header))
    restore_commented_header(rows, prologue, layout, header_rows);
  const Heading heading =
      find_heading(rows, {layout.conventions.missing, header, &known, options.skip_rows.has_value(), header_rows});
  settle_names(layout, rows, heading, prologue, header);
  report_titles(layout, rows, heading, header_rows > 0);
  layout.hash_starts_comment = heading.typed[0];
  for (size_t i = 0; i < std::min(layout.fields.size(), heading.typed.size()); ++i)
    layout.fields[i].typed = heading.typed[i];
  layout.keeps_totals = schema != nullptr && std::ranges::none_of(schema->columns, [](const Schema::Column& column) {
                          return column.target && column.need == Schema::Need::required;
                        });

  const std::span<const SampleRow> body = std::span(rows).subspan(heading.data);
  layout.fewest_cells = count_fewest_cells(layout, body, trained_names(schema, true));
  doubt_start(prologue.rest, prologue.lines + 1, rows[heading.top].line, options, layout);
  if (!header.has_value() && heading.header && schema == nullptr) doubt_names(rows, heading, layout);
  // A comment that names the columns settles it too, and so does a model that was trained without a header.
  const bool expects_names = layout.header.empty() && (schema == nullptr || !known.find(positional_name(0)));
  if (!options.header_rows && header != false && (heading.header || expects_names)) doubt_header(rows, heading, layout);
  if (options.decimal.empty()) settle_decimal(layout, body, heading.typed, schema);
  layout.dialect.decimal = layout.conventions.decimal;
  sample_fields(layout, body);
  return layout;
}

}  // namespace manyfit
