#include "lib/io/csv/layout.hpp"

#include <cmath>
#include <set>

#include "lib/core/fail.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/delimiter.hpp"
#include "lib/io/csv/header.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

constexpr size_t kSampleRows = 200;
constexpr size_t kSampleCells = 20'000;
constexpr size_t kFewestSampleRows = 8;

/// What stands above the table: blank lines, comments, and Excel's "sep=;".
struct Prologue {
  std::string_view rest;
  size_t lines = 0;
  size_t comments = 0;
  std::string_view last_comment{};
  size_t last_comment_line = 0;
  char delimiter = 0;
};

Prologue read_prologue(std::string_view sample, const MissingMarks& missing) {
  Prologue prologue{sample};
  while (!prologue.rest.empty()) {
    const size_t end = std::min(prologue.rest.find_first_of("\r\n"), prologue.rest.size());
    const std::string_view whole = prologue.rest.substr(0, end);
    const std::string_view line = trim(whole);
    const std::string_view first_cell = line.substr(0, line.find_first_of(",;|\t "));
    if (whole.size() == 5 && equal_ignoring_case(whole.substr(0, 4), "sep=")) {
      prologue.delimiter = delimiter_named(whole.substr(4));
    } else if (line.starts_with('#') && !missing.among_labels(first_cell)) {
      ++prologue.comments;
      prologue.last_comment = line;
      prologue.last_comment_line = prologue.lines + 1;
    } else if (!line.empty()) {
      return prologue;
    }
    prologue.rest.remove_prefix(end);
    if (!take_prefix(prologue.rest, "\r\n") && !prologue.rest.empty()) prologue.rest.remove_prefix(1);
    ++prologue.lines;
  }
  return prologue;
}

std::vector<SampleRow> sample_rows(std::string_view text, const Layout& layout, size_t first_line) {
  std::vector<SampleRow> rows;
  Record record;
  size_t cells = 0;
  bool after_blank = false;
  for (RecordReader reader(text, layout.dialect, first_line); reader.next(record);) {
    if (record.cells.size() > kMaxColumns) {
      refuse("Line {} of {} has more than {} cells, which is the limit on columns.", record.line, layout.file,
             kMaxColumns);
    }
    if (record.open_quote_line != 0 && rows.empty()) {
      refuse("The quote that opens on line {} of {} is not closed.", record.open_quote_line, layout.file);
    }
    if (record.open_quote_line != 0) break;
    if (!record.blank()) {
      rows.push_back({{record.cells.begin(), record.cells.end()},
                      record.line,
                      record.line + count_line_ends(record.text) + 1,
                      after_blank,
                      record.text.starts_with('"'),
                      record.text.starts_with(' ')});
      cells += record.cells.size();
    }
    after_blank = record.blank();
    if (rows.size() == kSampleRows || (cells > kSampleCells && rows.size() >= kFewestSampleRows)) break;
  }
  return rows;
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

size_t count_to_last_filled(const SampleRow& row) {
  const auto last =
      std::find_if(row.cells.rbegin(), row.cells.rend(), [](const std::string& cell) { return !cell.empty(); });
  return static_cast<size_t>(row.cells.rend() - last);
}

void name_fields(Layout& layout, const std::vector<std::string>& names) {
  std::map<std::string, size_t> seen;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].size() > kMaxCellBytes)
      refuse("The name of column {} of {} is longer than {} bytes.", i + 1, layout.file, kMaxCellBytes);
    layout.fields.push_back({compose_accents(names[i]), !names[i].empty()});
    if (names[i].empty()) continue;
    layout.required_cells = i + 1;
    if (const auto [first, is_new] = seen.emplace(layout.fields[i].name, i); !is_new) {
      refuse("Two columns of {} are called {}: columns {} and {}. Rename one, or give --no-header if that row is data.",
             layout.file, excerpt(names[i]), first->second + 1, i + 1);
    }
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) continue;
    layout.fields[i].name = positional_name(i);
    while (seen.contains(layout.fields[i].name)) layout.fields[i].name += '_';
  }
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
                  const ReadOptions& options) {
  const std::span<const SampleRow> body = rows.subspan(heading.data);
  layout.data_line = heading.data > 0 ? rows[heading.data - 1].next_line : prologue.lines + 1;
  size_t header_line = prologue.last_comment_line;
  if (heading.header) {
    layout.header = rows[*heading.header].cells;
    header_line = rows[*heading.header].line;
  } else if (options.header != false && prologue.comments > 0) {
    layout.header = names_in_comment(prologue.last_comment, layout.dialect, body[0].cells.size());
    prologue.comments -= static_cast<size_t>(!layout.header.empty());
  }

  std::vector<std::string> names = heading.header ? heading.names : layout.header;
  if (names.empty()) {
    names.resize(body[0].cells.size());
    for (const SampleRow& row : body) {
      layout.required_cells = std::max(layout.required_cells, std::min(names.size(), count_to_last_filled(row)));
    }
    if (options.header != false)
      layout.guesses.push_back({"", "there is no header, so the columns are c1, c2, ...", "--header"});
  } else {
    const bool plain = header_line == 1 && heading.header && std::ranges::none_of(names, looks_like_number);
    if (options.header != true)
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

  if (prologue.comments > 0)
    layout.guesses.push_back(
        {"", fmt::format("skipped {} at the top", counted(prologue.comments, "comment line")), ""});
  for (size_t i = 0; i < heading.data; ++i) {
    if (i == heading.header || rows[i].cells == layout.header) continue;
    const auto text = std::ranges::find_if_not(rows[i].cells, &std::string::empty);
    const auto uses_text = [&](const std::string& name) { return name.starts_with(*text) || name.ends_with(*text); };
    if (heading.header && names != layout.header && std::ranges::any_of(names, uses_text)) continue;
    layout.doubts.push_back(
        {"", fmt::format("skipped line {} ({}) as a title, a note or units", rows[i].line, excerpt(*text)), ""});
  }
}

}  // namespace

std::vector<std::string> Layout::names() const {
  std::vector<std::string> names;
  names.reserve(fields.size());
  for (const Field& field : fields) names.push_back(field.name);
  return names;
}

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
  Prologue prologue = read_prologue(sample, layout.conventions.missing);
  // Where every line starts with #, as colours do, they are not comments.
  if (prologue.rest.empty() && prologue.comments > 1) prologue = {sample};
  settle_delimiter(layout, prologue, options);

  const std::vector<SampleRow> rows = sample_rows(prologue.rest, layout, prologue.lines + 1);
  if (rows.empty()) refuse("{} is empty: it has no rows.", file);
  std::vector<std::string> trained;
  if (schema != nullptr) {
    for (const Schema::Column& column : schema->columns) trained.push_back(column.name);
  }
  const NameIndex known(trained);
  const Heading heading = find_heading(rows, {layout.conventions.missing, options.header, &known});
  settle_names(layout, rows, heading, prologue, options);
  layout.hash_starts_comment = heading.typed[0];
  for (size_t i = 0; i < std::min(layout.fields.size(), heading.typed.size()); ++i)
    layout.fields[i].typed = heading.typed[i];
  layout.keeps_totals = schema != nullptr && std::ranges::none_of(schema->columns, [](const Schema::Column& column) {
                          return column.target && column.need == Schema::Need::required;
                        });

  const std::span<const SampleRow> body = std::span(rows).subspan(heading.data);
  if (options.decimal.empty()) settle_decimal(layout, body, heading.typed, schema);
  layout.dialect.decimal = layout.conventions.decimal;
  sample_fields(layout, body);
  return layout;
}

}  // namespace manyfit
