#include "lib/io/csv/block.hpp"

#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/layout/delimiter.hpp"
#include "lib/io/csv/layout/doubts.hpp"
#include "lib/io/csv/layout/footer.hpp"
#include "lib/io/csv/layout/joins.hpp"
#include "lib/io/csv/quick_row.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

/// The length of the blank rows at the end of `text`.
size_t blank_tail(std::string_view text, char delimiter) {
  return text.size() - (text.find_last_not_of(std::string(" \t\r\n\"\x1A") + delimiter) + 1);
}

class PieceParser {
 public:
  PieceParser(const Piece& piece, const Layout& layout, std::span<const Use> uses, BlankRows blank_rows,
              std::optional<size_t> id)
      : piece_(piece),
        layout_(layout),
        missing_(layout.conventions.missing),
        uses_(uses),
        blank_rows_(blank_rows),
        reader_(piece.text, layout.dialect, piece.first_line),
        quick_rows_(layout, uses),
        joins_(layout),
        number_columns_(static_cast<size_t>(std::ranges::count(uses, Use::number))),
        misfit_(uses.size()),
        footer_(piece.last ? find_footer(piece.text, layout) : piece.text.size()),
        tail_(piece.text.size() - footer_ +
              blank_tail(std::string_view(piece.text).substr(0, footer_), layout.dialect.delimiter)) {
    block_.texts.resize(static_cast<size_t>(std::ranges::count(uses, Use::text)));
    texts_.resize(block_.texts.size());
    if (id) id_ = std::ranges::count(uses.first(*id), Use::text);
    // Empty lines take no room, and a row takes a byte for each cell that it must have.
    const size_t most_rows = std::min(piece.lines, piece.text.size() / std::max<size_t>(1, layout.fewest_cells)) + 2;
    matrix_ = std::make_unique_for_overwrite<double[]>(most_rows * number_columns_ + 1);
  }

  Block parse() {
    const bool quick = suits_quick_rows();
    while (true) {
      while (quick && !joins_.is_within() && take_quick_row()) {
      }
      if (!reader_.next(record_, uses_)) break;
      if (record_.open_quote_line != 0) {
        const bool in_preamble = block_.rows == 0 || layout_.fields.size() == 1;
        refuse(
            "The quote that opens on line {} of {} is not closed. Close it; a quote inside a cell is written twice.{}",
            record_.open_quote_line, layout_.file,
            in_preamble ? fmt::format(" If the table starts below it, give ⟦skip_rows={}⟧.", record_.open_quote_line)
                        : "");
      }
      if (is_row()) add_row();
    }
    block_.numbers = pack_columns({matrix_.get(), block_.rows * number_columns_}, number_columns_);
    for (const Chunk& chunk : block_.numbers) block_.bytes += sizeof chunk + chunk.rows * chunk.cell_bytes();
    block_.bytes += block_.texts.size() * block_.rows * sizeof(float);
    for (size_t i = 0; i < uses_.size(); ++i) {
      if (misfit_[i]) block_.misfits.push_back(i);
    }
    return std::move(block_);
  }

 private:
  bool at_end() const { return piece_.last && reader_.rest().size() <= tail_; }

  std::span<double> next_numbers() const { return {&matrix_[block_.rows * number_columns_], number_columns_}; }

  /// A quick row has a number, so it is neither blank nor, unless some names are numbers, a repeat of the header.
  bool suits_quick_rows() const {
    const size_t numbers = layout_.numeric_names;
    const auto unnamed = static_cast<size_t>(std::ranges::count(layout_.header, ""));
    const size_t first_end = piece_.text.find_first_of("\r\n");
    const bool line_feeds = first_end != std::string::npos && piece_.text.find('\n', first_end) <= first_end + 1;
    return number_columns_ > 0 && line_feeds && layout_.dialect.delimiter != layout_.dialect.decimal &&
           piece_.text.size() > tail_ + QuickRows::kMargin &&
           (numbers == 0 || numbers + unnamed == layout_.header.size());
  }

  /// Stays clear of the start of the text, and of the footer.
  bool take_quick_row() {
    const char* const row = reader_.rest().data();
    if (row < piece_.text.data() + QuickRows::kMargin) return false;
    const char* const limit = piece_.text.data() + piece_.text.size() - tail_ - QuickRows::kMargin;
    const std::span<double> numbers = next_numbers();
    const char* const next = quick_rows_.parse(row, limit, numbers.data(), texts_.data());
    if (next == nullptr || std::ranges::all_of(numbers, [](double value) { return std::isnan(value); })) return false;
    finish_row(reader_.line());
    reader_.skip_line(next);
    return true;
  }

  bool is_row() {
    const std::vector<std::string_view>& cells = record_.cells;
    Skipped& skipped = block_.skipped;
    if (record_.blank()) {
      if (trim(record_.text).empty() && cells.size() != layout_.fields.size()) return false;
      if (record_.text.empty() || (cells.size() == 1 && !record_.text.starts_with('"'))) return false;
      const bool keep =
          blank_rows_ == BlankRows::keep && !joins_.in_titles() && cells.size() >= layout_.fewest_cells &&
          (!at_end() || cells.size() == 1 || (block_.rows == 0 && piece_.first_line == layout_.data_line));
      skipped.blank += static_cast<size_t>(!keep);
      return keep;
    }
    const Joins::Part part = joins_.part_of(record_, reader_);
    skipped.headers += static_cast<size_t>(part == Joins::Part::header);
    if (part == Joins::Part::header || part == Joins::Part::beside_header) return false;
    if (layout_.is_comment(cells[0], cells.size())) {
      ++skipped.comments;
      return false;
    }
    if (part == Joins::Part::title) {
      const auto text = std::ranges::find_if_not(cells, &std::string_view::empty);
      skipped.add({.titles = 1, .first_titles = {title_guess(record_.line, *text)}});
      return false;
    }
    if (record_.text.data() >= piece_.text.data() + footer_) {
      skipped.footers.push_back(fmt::format("line {} ({})", record_.line, excerpt(record_.text)));
      return false;
    }
    return true;
  }

  std::string describe_width() const {
    const size_t count = record_.cells.size();
    const bool few = count < layout_.fields.size();
    const char delimiter = layout_.dialect.delimiter;
    const bool above_table =
        layout_.likely_start != 0 && record_.line <= std::max(layout_.likely_start + 1, layout_.data_line);
    return fmt::format(
        "Line {} of {} has {} where {} were expected: {}. {}{} If cells are not separated by {}, give ⟦delimiter⟧.",
        record_.line, layout_.file, counted(count, "cell"), few ? layout_.required_cells : layout_.fields.size(),
        excerpt(record_.text), above_table ? advise_start(layout_.likely_start) + ". " : "",
        few ? "If the line lacks cells, complete it or remove it."
            : "If a cell holds the delimiter, put quotes around it.",
        delimiter == Dialect::kSingleColumn ? "line ends" : describe_delimiter(delimiter));
  }

  void check_width() {
    std::vector<std::string_view>& cells = record_.cells;
    const size_t width = layout_.fields.size();
    const auto extra = cells.begin() + static_cast<ptrdiff_t>(std::min(width, cells.size()));
    if (cells.size() < layout_.fewest_cells || cells.size() > kMaxColumns ||
        !std::all_of(extra, cells.end(), [](std::string_view cell) { return cell.empty(); })) {
      refuse("{}", describe_width());
    }
    if (cells.size() < std::min(layout_.required_cells, block_.shortest.cells))
      block_.shortest = {cells.size(), describe_width()};
    cells.resize(width);
    record_.numbers.resize(width, kMissing);
  }

  void check_cell_lengths() const {
    for (size_t i = 0; i < record_.cells.size(); ++i) {
      if (record_.cells[i].size() <= kMaxCellBytes) continue;
      refuse("Line {} of {} has a cell of {} bytes in column {}, and the limit is {}. Is a quote left open?",
             record_.line, layout_.file, record_.cells[i].size(), excerpt(layout_.fields[i].name), kMaxCellBytes);
    }
  }

  double number_at(size_t column) {
    const std::string_view cell = record_.cells[column];
    const double value = record_.numbers[column];
    const bool may_be_code = cell.size() > 1 && cell[0] == '0' && is_digit(cell[1]);
    if (!std::isnan(value) && !may_be_code) return value;
    const std::optional<double> slowly = plain_cell(cell, layout_);
    if (!slowly) misfit_[column] = true;
    return slowly.value_or(kMissing);
  }

  void add_row() {
    if (record_.cells.size() != layout_.fields.size()) check_width();
    if (record_.text.size() > kMaxCellBytes) check_cell_lengths();
    auto number = next_numbers().begin();
    auto text = texts_.begin();
    for (size_t column = 0; column < uses_.size(); ++column) {
      if (uses_[column] == Use::number) *number++ = number_at(column);
      if (uses_[column] == Use::text) *text++ = record_.cells[column];
    }
    finish_row(record_.line);
  }

  void finish_row(size_t line) {
    if (missing_.has_numbers())
      std::ranges::replace_if(
          next_numbers(), [&](double value) { return missing_.matches(value); }, kMissing);
    for (size_t i = 0; i < texts_.size(); ++i) {
      Block::Labels& labels = block_.texts[i];
      labels.codes.push_back(missing_.anywhere(texts_[i]) ? kMissing : labels.dictionary.intern(texts_[i]));
    }
    if (id_) block_.ids.emplace_back(texts_[*id_]);
    if (line != next_line_) block_.marks.push_back({block_.rows, line});
    next_line_ = line + 1;
    ++block_.rows;
  }

  const Piece& piece_;
  const Layout& layout_;
  const MissingMarks& missing_;
  std::span<const Use> uses_;
  BlankRows blank_rows_;
  RecordReader reader_;
  QuickRows quick_rows_;
  Joins joins_;
  Record record_;
  size_t number_columns_;
  std::unique_ptr<double[]> matrix_;     // row-major, with room for one more row
  std::vector<std::string_view> texts_;  // of the row in hand
  std::optional<size_t> id_;             // its place among those
  std::vector<bool> misfit_;
  size_t footer_;  // where it starts
  size_t tail_;    // the length of all that follows the last row
  size_t next_line_ = 0;
  Block block_;
};

}  // namespace

void Skipped::add(const Skipped& other) {
  blank += other.blank;
  comments += other.comments;
  headers += other.headers;
  footers.insert(footers.end(), other.footers.begin(), other.footers.end());
  constexpr size_t kMostNamed = 5;
  titles += other.titles;
  for (const Guess& title : other.first_titles) {
    if (first_titles.size() < kMostNamed) first_titles.push_back(title);
  }
}

std::vector<Guess> Skipped::guesses() const {
  std::vector<Guess> guesses;
  if (blank > 0) guesses.push_back({"", fmt::format("skipped {} without any value", counted(blank, "row")), ""});
  if (comments > 0)
    guesses.push_back({"", fmt::format("skipped {} among the rows", counted(comments, "comment line")), ""});
  if (headers > 0) guesses.push_back({"", fmt::format("skipped {} of the header", counted(headers, "repeat")), ""});
  guesses.insert(guesses.end(), first_titles.begin(), first_titles.end());
  if (const size_t more = titles - first_titles.size(); more > 0)
    guesses.push_back({"", fmt::format("skipped {} above repeats of the header", counted(more, "more line")), ""});
  for (const std::string& footer : footers)
    guesses.push_back({"", fmt::format("skipped {} as a total or a footnote", footer), ""});
  return guesses;
}

Block parse_piece(const Piece& piece, const Layout& layout, std::span<const Use> uses, BlankRows blank_rows,
                  std::optional<size_t> id) {
  return PieceParser(piece, layout, uses, blank_rows, id).parse();
}

}  // namespace manyfit
