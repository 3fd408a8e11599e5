// Where a table starts and what its header is, as guessed and as given.
#include <algorithm>

#include "lib/io/table/table_data.hpp"
#include "lib/io/table_reader.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kRows = rows_like("{z},{a}.5,{b}");
const std::string kPlain = "g,a,y\n" + kRows;

Table predict_from(std::string_view content, const Schema& schema, const ReadOptions& options = {}) {
  const Folder folder;
  return TableReader({folder.write("t.csv", content)}, schema, options).read_all();
}

}  // namespace

TEST_CASE("skipped lines may hold anything, and still count in messages") {
  const std::string preamble = "\"open, quote\r\n\r\n1,2,3\rg,a,y\n\xFF\n" + repeat("x,1,2\n", 30'000);
  const ReadOptions options{.skip_rows = 30'005};
  const Table table = read_text(preamble + kPlain, options);
  CHECK(dump(table) == dump(read_text(kPlain)));
  CHECK_THAT(data_of(table).origins.locate(0), mentions("line 30007 of"));
  CHECK(dump(read_text(gzip(preamble + kPlain), options)) == dump(table));
  CHECK(predict_from(preamble + kPlain, {{{"y"}}}, options).numbers("y") == table.numbers("y"));
  CHECK(read_text(utf16(u"\uFEFF1,2\na,y\n3,4\n", false), {.skip_rows = 1}).numbers("y") == Numbers{4});
  CHECK_THROWS_WITH(read_text(kPlain, {.skip_rows = 61}), mentions("no rows after line 61"));
}

TEST_CASE("the rows of a header can be counted") {
  const auto [header, count, names] = GENERATE(table<std::string, size_t, Strings>({
      {"", 0, {"c1", "c2", "c3"}},
      {"1,2,3\n", 1, {"1", "2", "3"}},
      {"# g,a,y\n", 1, {"g", "a", "y"}},
      {"# a remark, with, commas\ng,a,y\n", 1, {"g", "a", "y"}},
      {"#g,a,y\n#-,kg,m\n", 2, {"g", "a", "y"}},
      {"Title\ng,a,y\n,1,2\n", 2, {"g", "a", "y"}},
      {",size,\ng,min,max\n", 2, {"g", "min", "max"}},
      {",size,\ng,,max\n", 2, {"g", "size", "size_max"}},
      {"Made today\n\n,north,north\nday,heat,heat\n,,quality\n", 3, {"day", "north_heat", "north_heat_quality"}},
      {",north,north\nday,heat,heat\n,,\n,,quality\n", 4, {"day", "north_heat", "north_heat_quality"}},
  }));
  INFO(header);
  const Table table = read_text(header + kRows, {.header_rows = count});
  CHECK(table.names() == names);
  CHECK(table.numbers(names[2]) == read_text(kPlain).numbers("y"));
}

TEST_CASE("a count that cannot be right is refused or told") {
  CHECK_THROWS_WITH(read_text(kPlain, {.header = false, .header_rows = 1}), mentions("or ⟦header=false⟧, not both"));
  CHECK_THROWS_WITH(read_text(kPlain, {.header = true, .header_rows = 0}), mentions("or ⟦header=true⟧, not both"));
  CHECK_THROWS_WITH(read_text(kPlain, {.header_rows = 61}), mentions("a header and no rows"));
  CHECK_THROWS_WITH(read_text(kPlain, {.header_rows = 101}), mentions("100 at most"));
  CHECK_THAT(guesses_of(read_text(kPlain, {.header_rows = 2})), mentions("line 2 of") && mentions("looks like data"));
}

TEST_CASE("a header of three rows has the same names when it is guessed") {
  const std::string text = "Made today\n\n,n,n,n,n\nday,heat,heat,wind,wind\n,,q,,q\n" + rows_like("{i},{a},8,{b},8");
  CHECK(dump(read_text(text)) == dump(read_text(text, {.skip_rows = 2, .header_rows = 3})));
  CHECK(read_text(text).names() == Strings{"day", "n_heat", "n_heat_q", "n_wind", "n_wind_q"});
}

TEST_CASE("an unusual first row of data is no reason for doubt") {
  const std::string first = GENERATE(values<std::string>({
      "g,a,y\nrare,1.5,2\n",
      "g,a,y\nrare,,\n",
      "g,a,y\nAvon,,\n",
      "Avon,,7\n",
      "Avon,1000,2000\n",
  }));
  INFO(first);
  CHECK(read_text(first + kRows).rows() == 61);
  CHECK(read_text("land,2019,2020,2021\nWorld,9000,9100,9200\n" + rows_like("c{i},{a}.5,{b},{c}")).rows() == 61);
  CHECK(predict_from("rare,1.5,2\n" + kRows, {{{"c1", ColumnType::category}, {"c2"}, {"c3"}}}).rows() == 61);
}

TEST_CASE("neither decimal commas nor the words of a title part the cells") {
  for (const char delimiter : {'\t', ';', '|', ' '}) {
    std::string text = rows_like("{a},5/{x}/{z}/{x}");
    std::ranges::replace(text, '/', delimiter);
    const Table table = read_text(text);
    CHECK(table.columns() == 4);
    CHECK(table.numbers("c1") == read_text(kPlain).numbers("a"));
  }
  CHECK(dump(read_text("a, b, y\n1, 2, x\n3, 4, x\n")) == "a:number=1|3; b:number=2|4; y:category=x|x");
  CHECK(dump(read_text("Logger export file\nLines : 2 of 5\ng\ta\ty\n" + rows_like("{z}\t{a}.5\t{b}"))) ==
        dump(read_text(kPlain)));
}

TEST_CASE("repeated names are numbered, and none stands for the others") {
  CHECK(read_text("y,y_1,y\n1,2,3\n").names() == Strings{"y_1_", "y_1", "y_2"});
  CHECK_THROWS_WITH(read_text("Y,y,y\n1,2,3\n").numbers("y"), mentions("called 'y': columns 2 and 3"));
  CHECK_THROWS_WITH(predict_from("a,a\n1,2\n", {{{"a"}}}), mentions("called 'a': columns 1 and 2"));
  const Schema trained{{{"11"}, {"f_1", ColumnType::category}, {"12"}, {"f_2", ColumnType::category}}};
  CHECK(predict_from("11,f,12,f\n1,x,2,x\n", trained).rows() == 1);
}

TEST_CASE("rows may leave off columns that are empty throughout") {
  const std::string whole = repeat("1;2,5;\n", 100'000);
  CHECK(dump(read_text("a;b;no\n1;2,5;\n3;4,5\n5;6,5\n")) == "a:number=1|3|5; b:number=2.5|4.5|6.5; no:number=||");
  CHECK(read_text("a;b;no\n3;4\n5;6\n").rows() == 2);
  CHECK(read_text("a;b;no\n" + whole + "3;4\n" + whole).rows() == 200'001);
  CHECK_THROWS_WITH(read_text("a;b;no\n3;4\n" + whole + "1;2;3\n"),
                    mentions("Line 2 of") && mentions("2 cells where 3"));
  CHECK_THROWS_WITH(read_text("a;b;no\n" + whole + "1;2;x\n3;4\n"), mentions("Line 100003 of"));
  CHECK_THROWS_WITH(read_text("a;b;no\n" + whole + "3\n" + whole), mentions("Line 100002 of"));
  CHECK_THROWS_WITH(read_text("first name y\nx 1\nz 2\n", {.delimiter = "space"}), mentions("Line 2 of"));

  CHECK(predict_from("a,b,no\n1,2\n", {{{"a"}, {"b"}}}).rows() == 1);
  CHECK_THROWS_WITH(predict_from("a,b,c\n1,2\n", {{{"a"}, {"c"}}}), mentions("Line 2 of"));
}

TEST_CASE("where exports were joined, each title is skipped and told") {
  const auto [title, beside, options] = GENERATE(table<std::string, std::string, ReadOptions>({
      {"Export\n", "", {}},
      {"Export,,\n,,\n", "", {}},
      {"Export,of,sales\n", "", {.skip_rows = 1}},
      {"Export\nRows,3,\n\n", "", {}},
      {"Export\n", "-,kg,m\n", {}},
      {"Export\n1,2\nx,3,4\n", ",1,2\n", {.skip_rows = 3, .header_rows = 2}},
  }));
  INFO(title);
  const std::string first = title + "g,a,y\n" + beside + kRows;
  const Table table = read_text(first + "Second " + first, options);
  CHECK(dump(table) == dump(read_text(kPlain + kRows)));
  const auto line = std::ranges::count(first, '\n') + 1;
  CHECK_THAT(guesses_of(table), mentions("skipped line " + std::to_string(line) + " ('Second Export') as a title"));

  // With so many, the file is cut at every place in an export.
  const std::string many = repeat(title + "g,a,y\n" + beside + "x,1.5,2\nz,2.5,3\nx,1.5,2\nz,2.5,4\n", 50'000);
  CHECK(read_text(first + many, options).rows() == 200'060);
  CHECK(predict_from(first + many, {{{"y"}}}, options).rows() == 200'060);
}

TEST_CASE("so is a padded title in a table of words alone") {
  const std::string rows = rows_like("{z},{x},{x}");
  const std::string one = "Export,May,\ntown,cycle,bus\n" + rows;
  CHECK(dump(read_text(one + one, {.skip_rows = 1})) == dump(read_text("town,cycle,bus\n" + rows + rows)));
}

TEST_CASE("a broken row is not taken for the title of the next export") {
  CHECK_THROWS_WITH(read_text(kPlain + "x,1\n" + kPlain), mentions("Line 62 of"));
  CHECK_THROWS_WITH(read_text("Title\n" + kPlain + "x,1\nTitle\n" + kPlain), mentions("Line 63 of"));
  CHECK(read_text(kPlain + "x,,\n" + kPlain).rows() == 121);
}

TEST_CASE("times of day are not taken for libsvm") {
  CHECK(read_text("1 8:30 17:15\n2 9:45 18:20\n").columns() == 3);
  CHECK(read_text("1 1:30 2:45\n2 1:20 2:15\n", {.delimiter = "space"}).columns() == 3);
  CHECK(read_text("1 10:30\n2 10:45\n").columns() == 2);
}

}  // namespace manyfit::test
