// Writes random tables in random dialects and reads them back. The seeds are fixed, so a failure repeats.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <random>

#include <fmt/format.h>

#include "lib/io/table_reader.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  size_t below(size_t count) { return engine_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  std::string pick(const Strings& choices) { return choices[below(choices.size())]; }

  std::string digits(size_t count) {
    std::string text;
    while (text.size() < count) text += static_cast<char>('0' + below(10));
    return text;
  }

  /// With a point, and from one digit to more than a double holds.
  std::string number() {
    std::string text = one_in(2) ? "-" : "";
    text += one_in(3) ? "0" : std::to_string(1 + below(9)) + digits(below(one_in(4) ? 12 : 4));
    if (!one_in(4)) text += "." + digits(1 + below(one_in(4) ? 18 : 8));
    if (one_in(30)) text += fmt::format("e{}", static_cast<int>(below(40)) - 20);
    return text;
  }

 private:
  std::mt19937_64 engine_;
};

struct Dialect {
  std::string delimiter;
  std::string line_end;
  std::string missing;
  bool decimal_comma;
  bool quote_all;
  bool padded;
  bool day_first;

  explicit Dialect(Dice& dice)
      : delimiter(dice.pick({",", ";", "\t", "|", " "})),
        line_end(dice.pick({"\n", "\r\n", "\r"})),
        missing(dice.pick({"", "NA", "NaN", "?", "#N/A"})),
        decimal_comma(dice.one_in(3)),
        quote_all(dice.one_in(4)),
        padded(dice.one_in(4)),
        day_first(dice.one_in(2)) {}

  std::string line(const Strings& cells) const {
    std::string text;
    for (const std::string& cell : cells) {
      if (&cell != cells.data()) text += delimiter + (padded ? " " : "");
      const bool quoted = quote_all || cell.find_first_of(delimiter + "\"\n") != std::string::npos ||
                          (cell.empty() && delimiter == " ");
      text += quoted ? "\"" : "";
      for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
      text += quoted ? "\"" : "";
    }
    return text + line_end;
  }
};

struct Truth {
  std::string name;
  ColumnType type;
  Numbers numbers{};
  Strings strings{};

  /// Adds a cell and returns how the file writes it. The first two rows leave no doubt about the conventions.
  std::string add_cell(Dice& dice, const Dialect& dialect, bool may_be_missing) {
    const bool telling = strings.size() < 2;
    std::string& truth = strings.emplace_back();
    numbers.push_back(std::nan(""));
    if (may_be_missing && !telling && dice.one_in(10)) return dialect.missing;
    if (type == ColumnType::category)
      return truth = dice.pick({"red", "a, b", "x;y", "two\nlines", "say \"hi\"", "é|ü"});
    if (type == ColumnType::date) {
      const std::array parts{1990 + dice.below(40), 1 + dice.below(12), telling ? 28 : 1 + dice.below(28)};
      truth = fmt::format("{}-{:02}-{:02}", parts[0], parts[1], parts[2]);
      return dialect.day_first ? fmt::format("{}/{}/{}", parts[2], parts[1], parts[0]) : truth;
    }
    std::string text = telling ? "0." + dice.digits(2) : dice.number();
    numbers.back() = std::strtod(text.c_str(), nullptr);
    if (dialect.decimal_comma) std::ranges::replace(text, '.', ',');
    return text;
  }

  bool matches(const Table& table) const {
    if (type != ColumnType::number) return table.strings(name) == strings;
    const auto same = [](double a, double b) {
      return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
    };
    return std::ranges::equal(table.numbers(name), numbers, same);
  }
};

void check_round_trip(unsigned seed, size_t most_rows) {
  Dice dice(seed);
  const Dialect dialect(dice);
  constexpr std::array kTypes{ColumnType::number, ColumnType::number, ColumnType::category, ColumnType::date};
  std::vector<Truth> columns{{"first", ColumnType::number}};
  for (size_t i = dice.below(6); i < 6; ++i) columns.push_back({fmt::format("größe_{}", i), kTypes[dice.below(4)]});

  Schema schema;
  Strings cells;
  for (const Truth& column : columns) {
    schema.columns.push_back({column.name, column.type});
    cells.push_back(column.name);
  }
  std::string text = dice.pick({"", "\uFEFF"});
  if (dice.one_in(4)) text += dice.pick({"# a comment", "Report", ""}) + dialect.line_end;
  text += dialect.line(cells);
  for (size_t rows = most_rows - dice.below(most_rows / 2); rows > 0; --rows) {
    for (size_t i = 0; i < columns.size(); ++i) cells[i] = columns[i].add_cell(dice, dialect, i > 0);
    text += dialect.line(cells) + (dice.one_in(50) ? dialect.line_end : "");
  }

  INFO("seed " << seed << "\n" << text.substr(0, 600));
  const Folder folder;
  const auto path = folder.write("t.csv", dice.one_in(5) ? gzip(text) : text);
  const Table whole = read_table(path);
  const Table streamed = TableReader({path}, schema).read_all();
  REQUIRE(whole.columns() == columns.size());
  for (const Truth& column : columns) {
    INFO(column.name);
    REQUIRE(column.matches(whole));
    // A stream leaves the marks among categories for the model to judge.
    if (column.type != ColumnType::category || dialect.missing.empty()) REQUIRE(column.matches(streamed));
  }
}

}  // namespace

TEST_CASE("a random table in a random dialect reads back to the bit") {
  for (unsigned seed = 0; seed < 400; ++seed) check_round_trip(seed, seed % 2 == 0 ? 6 : 60);
}

TEST_CASE("so does one that is cut into many pieces") {
  for (unsigned seed = 1000; seed < 1008; ++seed) check_round_trip(seed, 40'000);
}

}  // namespace manyfit::test
