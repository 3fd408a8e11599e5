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
      {{"dog", "DOG", "dog", "Co", "CO"}, "category=dog|dog|dog|Co|CO"},
      {{"1.2.10", "1.3.11"}, "category=1.2.10|1.3.11"},
      {{"2024-01-31", "2024/2/1", "NA", "2024-03"}, "date=2024-01-31|2024-02-01||2024-03-01"},
      {{"01/02/2024", "13/02/2024"}, "date=2024-02-01|2024-02-13"},
      {{"1/2/24", "2/13/99"}, "date=2024-01-02|1999-02-13"},
      {{"01.02.2024", "03.04.2024"}, "date=2024-02-01|2024-04-03"},
      {{"31 Jan 2024", "1-FEB-24", "March 3rd, 2024", "Tue, 5 Mar 2024"},
       "date=2024-01-31|2024-02-01|2024-03-03|2024-03-05"},
      {{"2024-01-31T10:00:00Z", "2024-01-31 10:00:00.25+02:00", "1/31/2024 12:30 AM"},
       "date=2024-01-31 10:00:00|2024-01-31 08:00:00|2024-01-31 00:30:00"},
      {{"Jan-23", "02/2023", "2010Q2", "Q4 2010", "2010-Q1"},
       "date=2023-01-01|2023-02-01|2010-04-01|2010-10-01|2010-01-01"},
      {{"2023年01月05日", "2023년 1월", "2023. 01. 06.", "Thu Jan  5 13:05:00 2023"},
       "date=2023-01-05|2023-01-01|2023-01-06|2023-01-05 13:05:00"},
      {{"25/01/23", "03/02/23"}, "date=2023-01-25|2023-02-03"},
      {{"99-01-05", "98-12-31"}, "date=1999-01-05|1998-12-31"},
      {{"1/1000", "1/2500"}, "category=1/1000|1/2500"},
      {{"20230403", "20230404"}, "number=20230403|20230404"},
      {{" $ -   ", " $ 1,200.00 "}, "number=0|1200"},
      {{"- €", "3,5 €"}, "number=0|3.5"},
      {{"kr. 1.234,50", "12,50 kr."}, "number=1234.5|12.5"},
      {{"1,5 Stk.", "2 Stk."}, "number=1.5|2"},
      {{"23:59:59", "26:00:01", "59:30.5", "-0:00:02"}, "number=86399|93601|3570.5|-2"},
      {{"0 days 00:01:00", "1 day, 0:00:01", "-1 days +23:00:00"}, "number=60|86401|-3600"},
      {{"1h 30m", "45 min", "PT1M5S", "P1DT1H"}, "number=5400|2700|65|90000"},
      {{"1.5m", "2m", "3m"}, "number=1.5|2|3"},
      {{"P1M", "P3M", "P6M"}, "category=P1M|P3M|P6M"},
      {{"True", "1", "False", "0", "True", "False"}, "category=True|True|False|False|True|False"},
      {{"NA", "EU", "APAC"}, "category=NA|EU|APAC"},
      {{"18.00.00", "09.30.00"}, "date=1970-01-01 18:00:00|1970-01-01 09:30:00"},
  }));
  CHECK(x_of(with_cells(cells)) == expected);
}

TEST_CASE("a slip among numbers or dates is refused, with the ways out") {
  Strings cells = counting(30, "", ".5");
  cells[17] = GENERATE("12..5", "1,5", "about 3", "50%", "<0.1");
  CHECK_THROWS_WITH(with_cells(cells), mentions("Line 19 of") && mentions("'" + cells[17] + "' in column 'x'") &&
                                           mentions("⟦missing⟧") && mentions("⟦categorical⟧"));
  CHECK(with_cells(cells, {.missing = {cells[17]}}).summary()[0].missing == 1);
  CHECK(with_cells(cells, {.categorical = {"X"}}).summary()[0].distinct == 30);
  CHECK(with_cells(cells, {.ignore = {" x"}}).rows() == 30);
}

TEST_CASE("what has no one meaning is refused, with the flag that settles it") {
  CHECK_THROWS_WITH(with_cells({"1", "inf"}), mentions("Line 3 of") && mentions("infinity"));
  CHECK_THROWS_WITH(with_cells({"1", "1e999"}), mentions("infinity"));
  CHECK_THROWS_WITH(with_cells({"$1.5", "$2", "€3", "$4"}), mentions("'€3'"));
  CHECK_THROWS_WITH(with_cells({"2024-02-27", "2024-02-28", "2024-02-29", "2024-02-30"}), mentions("'2024-02-30'"));
  CHECK_THROWS_WITH(with_cells({"13/01/2024", "14/01/2024", "01/15/2024"}), mentions("⟦date_order⟧"));

  const Strings dates{"01/02/2024", "03/04/2024"};
  CHECK_THROWS_WITH(with_cells(dates), mentions("⟦date_order=dmy⟧"));
  CHECK(x_of(with_cells(dates, {.date_order = "mdy"})) == "date=2024-01-02|2024-03-04");

  const Strings thousands{"1,234", "5,678"};
  CHECK_THROWS_WITH(with_cells(thousands, {}, ';'), mentions("⟦decimal⟧"));
  CHECK(x_of(with_cells(thousands, {.decimal = ","}, ';')) == "number=1.234|5.678");
  CHECK(x_of(with_cells(thousands)) == "number=1234|5678");
}

TEST_CASE("between semicolons, a point before three digits needs proof") {
  const Strings cells = GENERATE(Strings{"2.029", "788"}, Strings{"2.029 €", "788 €"});
  CHECK_THROWS_WITH(with_cells(cells, {}, ';'), mentions("its point") && mentions("⟦decimal⟧"));
  CHECK(x_of(with_cells(cells, {.decimal = ","}, ';')) == "number=2029|788");
  CHECK_THROWS_WITH(read_text("a;b\n" + repeat("788;1\n", 2000) + "2.029;1\n"), mentions("Line 2002 of"));
  CHECK(read_text("a;b\n" + repeat("1.001;1\n", 2000) + "1.002;0.5\n").numbers("a")[0] == 1.001);
}

TEST_CASE("eight digits are a date if the name or their variety says so") {
  CHECK(dump(read_text("saleDate\n20230403\n20230404\n")) == "saleDate:date=2023-04-03|2023-04-04");
  CHECK(dump(read_text("date\n20230403\n20230440\n")) == "date:number=20230403|20230440");
  Strings cells = counting(10, "2023041");
  cells.insert(cells.end(), {"20230501", "20230502", "20240101"});
  CHECK(with_cells(cells).strings("x").back() == "2024-01-01");
}

TEST_CASE("padded numbers that never repeat are left out only if their name says so") {
  std::string rows;
  for (const std::string& cell : counting(20, "00")) rows += cell + "\n";
  CHECK(read_text("weight\n" + rows).numbers("weight").back() == 19);
  CHECK(read_text("order_id\n" + rows).summary()[0].type == ColumnType::text);
  CHECK(read_text("Zip Code\n" + rows).summary()[0].type == ColumnType::text);
}

TEST_CASE("a short year may come first") {
  const Strings dates{"23-01-05", "23-01-14", "24-01-02"};
  CHECK_THROWS_WITH(with_cells(dates), mentions("⟦date_order=ymd⟧"));
  CHECK(x_of(with_cells(dates, {.date_order = "ymd"})) == "date=2023-01-05|2023-01-14|2024-01-02");
  CHECK(x_of(with_cells(dates, {.date_order = "dmy"})) == "date=2005-01-23|2014-01-23|2002-01-24");
  CHECK(x_of(with_cells({"13/01/2024"}, {.date_order = "ymd"})) == "date=2024-01-13");
  CHECK_THAT(guesses_of(with_cells({"Jan-23", "Feb-23"})), mentions("is a year"));
}

TEST_CASE("NA among other capitals is missing, with a way out") {
  const Strings cells{"NA", "EUR", "ASIA"};
  CHECK_THAT(guesses_of(with_cells(cells)), mentions("NA is a missing value") && mentions("--categorical"));
  CHECK(x_of(with_cells(cells, {.categorical = {"x"}})) == "category=NA|EUR|ASIA");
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
