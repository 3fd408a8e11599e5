// What a column is taken for, and what its cells become.
#include <fmt/format.h>

#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

/// A table with these cells in column x, and row numbers in y.
Table with_cells(const Strings& cells, const ReadOptions& options = {}, char delimiter = ',') {
  std::string text = fmt::format("x{}y\n", delimiter);
  for (size_t row = 0; row < cells.size(); ++row) text += fmt::format("\"{}\"{}{}\n", cells[row], delimiter, row);
  return read_text(text, options);
}

std::string x_of(const Table& table) {
  const std::string all = dump(table);
  return all.substr(2, all.find("; y:") - 2);
}

Strings counting(size_t count, const std::string& before = "", const std::string& after = "") {
  Strings cells;
  for (size_t i = 0; i < count; ++i) cells.push_back(fmt::format("{}{}{}", before, i, after));
  return cells;
}

}  // namespace

TEST_CASE("a column's cells decide its type and its values") {
  const auto [cells, expected] = GENERATE(table<Strings, std::string>({
      {{"1,234.5", "12,34,567", "1'000", "1 000"}, "number=1234.5|1234567|1000|1000"},
      {{"1.234,5", "2\u00A0000,25", "1.000"}, "number=1234.5|2000.25|1000"},
      {{"$1,200", "-$5", "$-6", "($7.50)", "8"}, "number=1200|-5|-6|-7.5|8"},
      {{"12,5 €", "3 €"}, "number=12.5|3"},
      {{"12.5%", "-3 %"}, "number=12.5|-3"},
      {{"1.5 kg", "2kg", "3"}, "number=1.5|2|3"},
      {{"7-", "−8", "1.0D+02", ".5", "１２"}, "number=-7|-8|100|0.5|12"},
      {{"1", "", "NA", "n/a", "NaN", "null", "None", "?", "-", ".", "#DIV/0!"}, "number=1||||||||||"},
      {{"02134", "10001"}, "category=02134|10001"},
      {{"007.5", "010"}, "number=7.5|10"},
      {{"0", "1", "2", "3+", "1"}, "category=0|1|2|3+|1"},
      {{"3G", "4G", "4G"}, "category=3G|4G|4G"},
      {{"1", "1.0", "A", "B"}, "category=1|1|A|B"},
      {{"red", "NA", "None", "-", "?"}, "category=red||None|-|"},
      {{"NA", "ZA", "BW", ""}, "category=NA|ZA|BW|"},
      {{"TRUE", "true", "true", "no"}, "category=true|true|true|no"},
      {{"Male", "male", "Male", "AA", "Aa"}, "category=Male|Male|Male|AA|Aa"},
      {{"1.2.10", "1.3.11"}, "category=1.2.10|1.3.11"},
      {{"2024-01-31", "2024/2/1", "NA", "2024-03"}, "date=2024-01-31|2024-02-01||2024-03-01"},
      {{"01/02/2024", "13/02/2024"}, "date=2024-02-01|2024-02-13"},
      {{"1/2/24", "2/13/99"}, "date=2024-01-02|1999-02-13"},
      {{"01.02.2024", "03.04.2024"}, "date=2024-02-01|2024-04-03"},
      {{"31 Jan 2024", "1-FEB-24", "March 3rd, 2024", "Tue, 5 Mar 2024"},
       "date=2024-01-31|2024-02-01|2024-03-03|2024-03-05"},
      {{"2024-01-31T10:00:00Z", "2024-01-31 10:00:00.25+02:00", "1/31/2024 12:30 AM"},
       "date=2024-01-31 10:00:00|2024-01-31 08:00:00|2024-01-31 00:30:00"},
      {{"18.00.00", "09.30.00"}, "date=1970-01-01 18:00:00|1970-01-01 09:30:00"},
  }));
  CHECK(x_of(with_cells(cells)) == expected);
}

TEST_CASE("a slip among numbers or dates is refused, with the ways out") {
  Strings cells = counting(30, "", ".5");
  cells[17] = GENERATE("12..5", "1,5", "about 3", "50%", "<0.1");
  CHECK_THROWS_WITH(with_cells(cells), mentions("Line 19 of") && mentions("'" + cells[17] + "' in column 'x'") &&
                                           mentions("--missing") && mentions("--categorical"));
  CHECK(with_cells(cells, {.missing = {cells[17]}}).summary()[0].missing == 1);
  CHECK(with_cells(cells, {.categorical = {"X"}}).summary()[0].distinct == 30);
  CHECK(with_cells(cells, {.ignore = {" x"}}).rows() == 30);
}

TEST_CASE("what has no one meaning is refused, with the flag that settles it") {
  CHECK_THROWS_WITH(with_cells({"1", "inf"}), mentions("Line 3 of") && mentions("infinity"));
  CHECK_THROWS_WITH(with_cells({"1", "1e999"}), mentions("infinity"));
  CHECK_THROWS_WITH(with_cells({"$1.5", "$2", "€3", "$4"}), mentions("'€3'"));
  CHECK_THROWS_WITH(with_cells({"2024-02-27", "2024-02-28", "2024-02-29", "2024-02-30"}), mentions("'2024-02-30'"));
  CHECK_THROWS_WITH(with_cells({"13/01/2024", "14/01/2024", "01/15/2024"}), mentions("--date-order"));

  const Strings dates{"01/02/2024", "03/04/2024"};
  CHECK_THROWS_WITH(with_cells(dates), mentions("--date-order dmy"));
  CHECK(x_of(with_cells(dates, {.date_order = "mdy"})) == "date=2024-01-02|2024-03-04");

  const Strings thousands{"1,234", "5,678"};
  CHECK_THROWS_WITH(with_cells(thousands, {}, ';'), mentions("--decimal"));
  CHECK(x_of(with_cells(thousands, {.decimal = ","}, ';')) == "number=1.234|5.678");
  CHECK(x_of(with_cells(thousands)) == "number=1234|5678");
  CHECK_THAT(guesses_of(with_cells({"1.234", "5.678"}, {}, ';')), mentions("--decimal"));
}

TEST_CASE("one column settles a doubt in another") {
  CHECK(read_text("a;b\n1.234;2,5\n").numbers("a") == Numbers{1234});
  CHECK(read_text("a;b\n1,234;2.5\n").numbers("a") == Numbers{1234});
  CHECK(read_text("a,b\n01/02/2024,01/31/2024\n").strings("a") == Strings{"2024-01-02"});
}

TEST_CASE("the whole column decides, not its first rows") {
  constexpr size_t kRows = 200'000;
  const Table table =
      read_text("code;zip;a;b\n" + repeat("1;10001;1.234;7\n2;10002;2.000;8\n", kRows / 2) + "A;02134;3;0,5\n");
  CHECK(table.summary()[0].distinct == 3);
  CHECK(table.strings("zip").back() == "02134");
  CHECK(table.numbers("a").front() == 1234);
  CHECK(table.numbers("b").back() == 0.5);
}

TEST_CASE("a mark that is a number matches all its spellings") {
  CHECK(dump(read_text("x;y\n-200;1\n-200,0;2\n2,5;3\n", {.missing = {"-200"}})) == "x:number=||2.5; y:number=1|2|3");
  CHECK(x_of(with_cells({"NA", "ZA", "BW"}, {.missing = {"NA"}})) == "category=|ZA|BW");
}

TEST_CASE("labels that hardly repeat are text") {
  CHECK(with_cells(counting(20, "user")).summary()[0].type == ColumnType::text);
  CHECK(with_cells(counting(5, "user")).summary()[0].type == ColumnType::category);
  CHECK(with_cells(counting(20, "user"), {.categorical = {"x"}}).summary()[0].type == ColumnType::category);
}

TEST_CASE("names given to flags forgive blanks, case and joints") {
  const Table table = read_text("Body Mass,x,X,Größe\n1,2,3,4\n");
  CHECK(table.find(" body_mass ") == 0);
  CHECK(table.find("X") == 2);
  CHECK(table.find("GRÖßE") == 3);
  CHECK_THROWS_WITH(read_text("weight,y\n1,2\n", {.categorical = {"wieght"}}), mentions("Did you mean 'weight'?"));
  CHECK(read_text("\"a,b\",y\n1,2\n", {.categorical = {"a", "b"}}).summary()[0].type == ColumnType::category);
}

TEST_CASE("a table is built in memory") {
  Table table;
  table.add_matrix({1, 2, 3, 4}, 2).add_column("k", Strings{"007", ""}).add_dates("d", {86'400, std::nan("")});
  CHECK(dump(table) == "c1:number=1|3; c2:number=2|4; k:category=007|; d:date=1970-01-02|");
  CHECK(table.summary()[1].mean == 3);
  CHECK_THROWS_WITH(table.add_column("k", Numbers{1, 2}), mentions("Two columns"));
  CHECK_THROWS_WITH(table.add_column("z", Numbers{1}), mentions("1 row"));
  CHECK_THROWS_WITH(Table().add_matrix({1, 2, 3}, 2), mentions("do not make rows"));
  CHECK_THROWS_WITH(table.numbers("k"), mentions("holds text"));
}

}  // namespace manyfit::test
