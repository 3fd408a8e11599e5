// Columns that start as plain numbers are parsed straight into numbers, and all others into labels, which are typed at
// the end. If a number column meets something else further down, the files are read once more with it as labels: that
// costs time in the rare case, and keeps no text in memory in the common one.
#include "lib/io/csv/read_csv.hpp"

#include <cmath>
#include <exception>
#include <set>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/block.hpp"
#include "lib/io/csv/layout/totals.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/memory_budget.hpp"
#include "lib/io/table/identifiers.hpp"
#include "lib/io/table/infer.hpp"
#include "lib/io/table/spread.hpp"

namespace manyfit {
namespace {

struct ParsedPiece {
  Piece piece{};
  Block block{};
  std::string garbled{};
  std::exception_ptr fault{};
};

/// Parses pieces in parallel and hands them over in order, so that the first fault in the file is the one reported.
template <class Take>
void parse_in_parallel(CsvFile& file, std::span<const Use> uses, std::optional<size_t> id, Take&& take) {
  std::vector<ParsedPiece> slots(2 * static_cast<size_t>(thread_count()));
  const auto cut = [&](size_t slot) {
    std::optional<Piece> piece = file.next(std::move(slots[slot].piece.text));
    if (piece) slots[slot] = {std::move(*piece)};
    return piece.has_value();
  };
  const auto parse = [&](size_t slot) {
    ParsedPiece& parsed = slots[slot];
    try {
      parsed.garbled = file.decode(parsed.piece);
      parsed.block = parse_piece(parsed.piece, file.layout(), uses, BlankRows::skip, id);
    } catch (const InputError&) {
      parsed.fault = std::current_exception();
    }
  };
  const auto hand_over = [&](size_t slot) {
    ParsedPiece& parsed = slots[slot];
    if (parsed.fault) std::rethrow_exception(parsed.fault);
    take(parsed);
    parsed.block = {};
  };
  parallel_pipeline(slots.size(), cut, parse, hand_over);
}

bool is_empty(const Cells& cells) {
  return all_gather(cells).find([](double value) { return !std::isnan(value); }) == cells.rows();
}

/// One reading of all the files. The first file gives the columns their order and their names.
class Pass {
 public:
  Pass(const ReadOptions& options, const std::string& trained_encoding, std::set<size_t> as_text)
      : options_(options), trained_encoding_(trained_encoding), as_text_(std::move(as_text)) {}

  void read(const Source& source) {
    OpenSource open = source.open();
    if (open.format != Format::text)
      refuse("{} is {}, and cannot be joined to text files.", open.stream->name(), describe(open.format));
    CsvFile file(std::move(open.stream), options_, trained_encoding_);
    const Layout& layout = file.layout();
    if (table.columns.empty()) create_columns(layout);
    if (table.garbled.empty()) table.garbled = layout.garbled;
    for (const Guess& guess : layout.guesses) table.note(guess);
    for (const Guess& guess : layout.doubts) table.note(guess);
    table.origins.begin_file(rows_, layout.file, "line");

    const std::vector<size_t> places = match_columns(layout);
    const auto uses =
        collect<Use>(places, [&](const size_t place) { return labels_[place] ? Use::text : Use::number; });
    const size_t first_row = rows_;
    size_t left = open.file ? open.file->size() : 0;
    ShortRow shortest;
    parse_in_parallel(file, uses, field_of_id(places), [&](ParsedPiece& parsed) {
      if (parsed.block.shortest.cells < shortest.cells) shortest = parsed.block.shortest;
      if (table.garbled.empty()) table.garbled = parsed.garbled;
      add_block(parsed.block, places);
      // The rest of the file is probably like this piece, but count on only half of that.
      left -= std::min(left, parsed.piece.text.size());
      const double ahead = 0.5 * static_cast<double>(parsed.block.bytes) * static_cast<double>(left) /
                           static_cast<double>(parsed.piece.text.size());
      budget_.check(static_cast<double>(bytes_) + ahead, layout.file);
      if (rows_ > kMaxRows) refuse("{} has more than {} rows, which is the limit.", layout.file, kMaxRows);
    });
    for (Column& column : table.columns) column.cells.append(missing_chunk(rows_ - column.cells.rows()));
    for (size_t i = shortest.cells; i < layout.required_cells; ++i) {
      if (!is_empty(table.columns[places[i]].cells.slice(first_row, rows_))) refuse("{}", shortest.error);
    }
    if (shortest.cells < layout.required_cells) {
      const std::string name = excerpt(layout.fields[shortest.cells].name);
      table.note({"", fmt::format("rows may end before the column {}, as nothing stands there or after it", name), ""});
    }
    drop_totals(table, first_row, layout.dialect.decimal);
    if (table.rows() < rows_) forget_dropped_labels();
    rows_ = table.rows();
    if (ids_) ids_->cells.resize(rows_);
  }

  /// Reads this rank's files as a continuation of those of the ranks before it.
  void read_among_ranks(std::span<const Source> own) {
    std::string sample;
    std::string name;
    if (world().rank() == 0) {
      const CsvFile file(own.front().open().stream, options_, trained_encoding_);
      sample = file.sample();
      name = file.layout().file;
    }
    world().broadcast(sample);
    world().broadcast(name);
    create_columns(find_layout(sample, name, options_, nullptr));
    const size_t common = table.columns.size();
    for (const Source& source : own) read(source);

    gather_late_columns(common);
    for (const size_t column : world().concatenate(std::vector(misfits.begin(), misfits.end()))) misfits.insert(column);
    for (const Guess& title : skipped.first_titles) table.note(title);
    skipped = {world().total(skipped.blank), world().total(skipped.comments), world().total(skipped.headers),
               world().concatenate(skipped.footers), world().total(skipped.titles - skipped.first_titles.size())};
    if (ids_) ids_->cells = world().concatenate(ids_->cells);
    table = spread(std::move(table));
  }

  TableData table;
  Layout first;
  Skipped skipped;
  std::set<size_t> misfits;

 private:
  void create_columns(const Layout& layout) {
    first = layout;
    table.repeated = layout.repeated;
    for (const size_t i : layout.index().require_all(options_.categorical, "⟦categorical⟧")) as_text_.insert(i);
    if (!options_.id.empty()) {
      id_column_ = layout.index().require(options_.id, "⟦id⟧");
      as_text_.insert(id_column_);
      table.ids = ids_ = std::make_shared<Ids>(Ids{layout.fields[id_column_].name});
    }
    for (size_t i = 0; i < layout.fields.size(); ++i) add_column(layout.fields[i], as_text_.contains(i));
  }

  std::optional<size_t> field_of_id(const std::vector<size_t>& places) const {
    const auto found = std::ranges::find(places, id_column_);
    return found == places.end() ? std::nullopt : std::optional<size_t>(found - places.begin());
  }

  void add_column(const Layout::Field& field, bool as_text) {
    Column column{field.name};
    labels_.push_back(as_text || !field.plain_numbers ? std::make_shared<Dictionary>() : nullptr);
    column.labels = labels_.back();
    if (!column.labels) column.spellings = field.spellings;
    column.cells.append(missing_chunk(rows_));
    table.columns.push_back(std::move(column));
  }

  /// Where each of a file's fields goes. Only columns without a name, which are often just empty, may come and go.
  std::vector<size_t> match_columns(const Layout& layout) {
    const NameIndex known(table.names());
    std::vector<size_t> places;
    std::vector<bool> found(table.columns.size() + layout.fields.size());
    for (size_t i = 0; i < layout.fields.size(); ++i) {
      const Layout::Field& field = layout.fields[i];
      std::optional<size_t> place = known.find(field.name);
      if (!place && !field.named && (!layout.header.empty() || i >= layout.required_cells)) {
        place = table.columns.size();
        add_column(field, true);
        first.fields.push_back(field);
      }
      if (!place || found[*place]) refuse_mismatch(field.name, layout.file, first.file);
      found[*place] = true;
      places.push_back(*place);
    }
    for (size_t i = 0; i < first.required_cells; ++i) {
      if (!found[i] && (first.fields[i].named || first.header.empty()))
        refuse_mismatch(first.fields[i].name, first.file, layout.file);
    }
    return places;
  }

  /// Gives all ranks, in one order, the unnamed columns that any has found after the `common` ones.
  void gather_late_columns(size_t common) {
    std::vector<std::string> late = table.names();
    late.erase(late.begin(), late.begin() + static_cast<ptrdiff_t>(common));
    late = world().concatenate(late);
    for (const std::string& name : late) {
      if (std::ranges::find(table.columns, name, &Column::name) != table.columns.end()) continue;
      add_column(first.fields.emplace_back(Layout::Field{name}), true);
    }
    std::ranges::sort(std::span(table.columns).subspan(common), {},
                      [&](const Column& column) { return std::ranges::find(late, column.name); });
  }

  [[noreturn]] static void refuse_mismatch(std::string_view column, std::string_view has, std::string_view lacks) {
    refuse("{} has a column {} that {} lacks. Files that are read together need the same columns, in any order.", has,
           excerpt(column), lacks);
  }

  void add_block(Block& block, const std::vector<size_t>& places) {
    auto numbers = block.numbers.begin();
    auto texts = block.texts.begin();
    for (const size_t place : places) {
      table.columns[place].cells.append(labels_[place] ? join_labels(*texts++, *labels_[place])
                                                       : std::move(*numbers++));
    }
    if (ids_) std::ranges::move(block.ids, std::back_inserter(ids_->cells));
    for (const size_t field : block.misfits) misfits.insert(places[field]);
    for (const Origins::Mark& mark : block.marks) table.origins.add({rows_ + mark.row, mark.line});
    skipped.add(block.skipped);
    rows_ += block.rows;
    bytes_ += block.bytes + block.marks.size() * sizeof(Origins::Mark) + block.ids.size() * sizeof(std::string);
  }

  /// Codes are given in order of arrival, so the labels that only a dropped row had are the last.
  void forget_dropped_labels() {
    for (size_t i = 0; i < labels_.size(); ++i) {
      if (!labels_[i]) continue;
      const std::vector<size_t> counts = table.columns[i].label_counts();
      Dictionary kept;
      for (size_t code = 0; code < counts.size() && counts[code] > 0; ++code) kept.intern((*labels_[i])[code]);
      *labels_[i] = std::move(kept);
    }
  }

  Chunk join_labels(Block::Labels& part, Dictionary& all) {
    const size_t before = all.bytes();
    std::vector<double> codes(part.dictionary.size());
    for (size_t code = 0; code < codes.size(); ++code) codes[code] = all.intern(part.dictionary[code]);
    for (double& code : part.codes) code = std::isnan(code) ? code : codes[static_cast<size_t>(code)];
    bytes_ += 3 * (all.bytes() - before);  // typing copies the labels twice
    return pack_column(part.codes);
  }

  const ReadOptions& options_;
  const std::string& trained_encoding_;
  std::set<size_t> as_text_;
  std::vector<std::shared_ptr<Dictionary>> labels_;  // null for a number column
  size_t id_column_ = SIZE_MAX;
  std::shared_ptr<Ids> ids_;
  MemoryBudget budget_;
  size_t rows_ = 0;
  size_t bytes_ = 0;
};

bool has_fraction(const Column& column) {
  return !column.labels &&
         all_gather(column.cells).find([](double value) { return value > std::floor(value); }) < column.cells.rows();
}

void mark_identifiers(TableData& table, const Layout& layout) {
  for (size_t i = 0; i < table.columns.size(); ++i) {
    Column& column = table.columns[i];
    const bool name_says_so =
        layout.fields[i].named ? is_identifier_name(column.name) : i == 0 && !layout.header.empty();
    mark_identifier(column, name_says_so, table);
  }
}

/// Delimiters at the ends of lines make columns with neither a name nor a value.
void drop_phantom_columns(TableData& table, const Layout& layout) {
  std::vector<Column> kept;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const bool holds_a_place = layout.fields[i].named || (layout.header.empty() && i < layout.required_cells);
    if (holds_a_place || !is_empty(table.columns[i].cells)) kept.push_back(std::move(table.columns[i]));
  }
  if (const size_t dropped = table.columns.size() - kept.size(); dropped > 0) {
    table.note({"", fmt::format("skipped {} with neither a name nor a value", counted(dropped, "column")), ""});
  }
  table.columns = std::move(kept);
}

}  // namespace

TableData read_csv(std::span<const Source> sources, const ReadOptions& options, const std::string& trained_encoding,
                   const World& readers) {
  std::set<size_t> as_text;
  while (true) {
    Pass pass(options, trained_encoding, as_text);
    if (readers.size() > 1) {
      pass.read_among_ranks(sources);
    } else {
      for (const Source& source : sources) pass.read(source);
    }
    TableData& table = pass.table;
    if (table.rows() == 0) refuse("{} has a header and no rows.", pass.first.file);

    Conventions conventions = pass.first.conventions;
    if (pass.misfits.empty()) learn_conventions(table, conventions);
    // A decimal comma far down the file turns an earlier 1.234 into a thousand and more. And while points are in
    // doubt, only the spelling of the cells can settle them.
    const bool respell = conventions.decimal != pass.first.dialect.decimal || conventions.doubts_points();
    for (size_t i = 0; i < table.columns.size() && respell; ++i) {
      if (has_fraction(table.columns[i])) pass.misfits.insert(i);
    }
    if (!pass.misfits.empty()) {
      const size_t before = as_text.size();
      as_text.merge(pass.misfits);
      if (as_text.size() == before) fail("{} changed while it was being read.", pass.first.file);
      continue;
    }

    if (conventions.decimal != pass.first.dialect.decimal) table.note({"", "',' marks decimals", "--decimal"});
    if (!table.garbled.empty()) table.guesses.insert(table.guesses.begin(), garbling_guess(table.garbled));
    for (Guess& guess : pass.skipped.guesses()) table.note(std::move(guess));
    infer_types(table, 0, conventions, options);
    mark_identifiers(table, pass.first);
    drop_phantom_columns(table, pass.first);
    if (conventions.decimal_certainty != Certainty::assumed) table.decimal = conventions.decimal;
    return std::move(table);
  }
}

}  // namespace manyfit
