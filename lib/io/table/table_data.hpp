// What a Table holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/table.hpp>

#include "lib/io/table/cells.hpp"
#include "lib/io/table/dictionary.hpp"

namespace manyfit {

struct Column {
  std::string name;
  ColumnType type = ColumnType::number;
  Cells cells{};
  /// Categories and text: what each code stands for.
  std::shared_ptr<const Dictionary> labels{};
  /// Numbers: how the file spells some of them, in case they turn out to be classes.
  std::map<double, std::string> spellings{};
  std::string unit{};
  std::string date_order{};
  /// Numbers that only tell the rows apart.
  bool identifier = false;

  /// How many cells have each label.
  std::vector<size_t> label_counts() const;
  /// A number as the file would spell it.
  std::string spell(double number) const;
};

/// Which line of which file each row came from.
class Origins {
 public:
  /// Row `row` is on line `line`, and each row after it on the next line, until another mark.
  struct Mark {
    size_t row = 0;
    size_t line = 0;
  };

  /// `unit` is "line" or "row".
  void begin_file(size_t row, std::string name, std::string_view unit);
  void add(Mark mark);
  /// Adds the origins of another table, whose rows follow from `row` on.
  void append(const Origins& other, size_t row);
  /// Those of all ranks' tables, where this rank's rows follow from `row` on.
  Origins of_all_ranks(size_t row) const;
  /// For a table that lacks the first `rows` rows of this one.
  void skip(size_t rows) { skipped_ += rows; }
  /// For a table of only these rows, which rise.
  Origins of_rows(std::span<const uint32_t> rows) const;
  std::string locate(size_t row) const;

 private:
  struct File {
    size_t row = 0;
    std::string name;
    std::string unit;
  };

  std::vector<File> files_;
  std::vector<Mark> marks_;
  size_t skipped_ = 0;
};

/// The cells of the column that tells the rows apart, as the file spells them: 007 is not 7 here, nor is NA missing.
struct Ids {
  std::string column;
  std::vector<std::string> cells{};
};

class NameIndex;

/// For each name that several columns of a file have, a sentence that tells what they are called now.
using RepeatedNames = std::map<std::string, std::string, std::less<>>;

struct TableData {
  std::vector<Column> columns;
  Origins origins;
  std::vector<Guess> guesses;
  std::vector<std::string> default_targets;  ///< From a labels array: the targets unless others are named.
  std::vector<std::string> missing_marks;    ///< The user's own.
  std::string decimal;                       ///< Empty unless the file or the user settled it.
  std::string encoding;                      ///< Empty unless the user named it.
  std::string garbled;                       ///< A sample of the text that Windows-1252 was assumed for, if any was.
  RepeatedNames repeated;
  std::vector<int64_t> row_shape;         ///< Of an array of features with three axes or more: all but the first.
  std::vector<int64_t> unlike_row_shape;  ///< Of a later file's array, if it has other axes.
  bool from_array = false;                ///< Whether c1, c2, ... are the columns of a matrix.
  bool read_for_model = false;            ///< Then the guesses are only those that a user of predictions has to hear.
  std::shared_ptr<const Ids> ids;         ///< If the reader was asked for them, and found them. Of all ranks' rows.

  size_t rows() const { return columns.empty() ? 0 : columns.front().cells.rows(); }
  std::vector<std::string> names() const;
  NameIndex index() const;
  /// Adds a guess, unless it is there already.
  void note(Guess guess);
};

Table to_table(TableData data);
const TableData& data_of(const Table& table);
TableData& data_of(Table& table);

/// What is said of text for which Windows-1252 was assumed: among the guesses, and as a warning.
Guess garbling_guess(std::string_view sample);
std::string garbling_advice(std::string_view sample);

/// Ends a refusal that the lines above a table may have caused.
inline constexpr std::string_view kAdviceToSkip =
    " If the table starts further down, ⟦skip_rows⟧ passes over the lines above it.";

/// "c1" for the first column.
std::string positional_name(size_t index);
bool is_positional_name(std::string_view name);
/// "flag_2" for the second column called "flag".
std::string numbered_name(std::string_view name, size_t number);

/// Finds columns by name: exactly if it can, and otherwise forgiving blanks and letter case, if that leaves one.
class NameIndex {
 public:
  /// `garbled` and `repeated` are as in TableData. They may be why a name is not found.
  explicit NameIndex(std::vector<std::string> names, std::string garbled = {}, RepeatedNames repeated = {});

  const std::vector<std::string>& names() const { return names_; }
  std::optional<size_t> find(std::string_view name) const;
  /// Refuses a name that is not there, and offers the nearest. `purpose` is such as "--target".
  size_t require(std::string_view name, std::string_view purpose) const;
  /// The columns that a flag names. A command line splits "a,b" in two, so parts are joined again if that finds one.
  std::vector<size_t> require_all(std::span<const std::string> names, std::string_view purpose) const;
  /// " Did you mean 'x'? Its columns are ...".
  std::string help_for(std::string_view name) const;

 private:
  const std::string* about_repeats(std::string_view name) const;

  std::vector<std::string> names_;
  std::string garbled_;
  RepeatedNames repeated_;
  std::map<std::string, size_t, std::less<>> exact_;
  std::map<std::string, std::optional<size_t>, std::less<>> folded_;
};

}  // namespace manyfit
