// Delimiters, encodings, headers and malformed rows.
#include <thread>

#include <sys/stat.h>

#include "lib/io/csv/writer.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/table/table_data.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kClean = "a:number=1.5|-2|30; b:category=é|x y|é; y:number=1|2|3";

}  // namespace

TEST_CASE("a table is the same however it was saved") {
  const std::string saved = GENERATE(values<std::string>({
      "a,b,y\n1.5,é,1\n-2,x y,2\n30,é,3\n",
      "a,b,y\r\n1.5,é,1\r-2,x y,2\n30,é,3",
      "\uFEFFa;b;y\r\n1,5;é;1\r\n-2;x y;2\r\n30;é;3\r\n;;\r\n;;\r\n",
      "a\tb\ty\n1.5\té\t1\n-2\tx y\t2\n30\té\t3\n",
      "a | b | y\n1.5 | é | 1\n-2 | x y | 2\n30 | é | 3\n",
      "  a   b    y\n 1.5  é\t1\n-2  \"x y\"  2 \n  30 é 3\n",
      "\"a\",\"b\",\"y\"\n\"1,5\",\"é\",\"1\"\n\"-2\", \"x y\" ,\"2\"\n\"30\",\"é\",\"3\"\n",
      "a,b,y\n1.5,\xE9,1\n-2,x y,2\n30,\xE9,3\n",
      "a,b,y\n1.5,é,1\n-2,x y,2\n30,e\u0301,3\n",
      "sep=;\na;b;y\n1.5;é;1\n-2;x y;2\n30;é;3\n",
      "# made by, a \"program\n#\n\na,b,y\n1.5,é,1\n# a remark\n-2,x y,2\n#9,é,9\n30,é,3\n",
      "Sales in May\n\na,b,y\n1.5,é,1\n-2,x y,2\n30,é,3\n\nSource: our own survey\n",
      "Sales in May,,\nRows,3,\n,,\na,b,y\n1.5,é,1\n,,\n-2,x y,2\n   \n30,é,3\nTotal,,6\n",
      "a,b,y\n-,-,-\n1.5,é,1\n-2,x y,2\n30,é,3\n\n(3 rows affected)\n",
      " a | b | y\n---+---+---\n 1.5 | é | 1\n -2 | x y | 2\n 30 | é | 3\n(3 rows)\n\n",
      "inputs,,target\na,b,y\n1.5,é,1\n-2,x y,2\n30,é,3\n",
      "a,b,y\nkg,,m\n1.5,é,1\n-2,x y,2\n30,é,3\n",
      "a,b,y\n1.5,é,1\na,b,y\n-2,x y,2\n\uFEFFa,b,y\n30,é,3\n",
      "a,b,y,,\n1.5,é,1,,\n-2,x y,2\n30,é,3,,,\n",
      "a,b,y\n1.5,é,1,\n-2,x y,2,\n30,é,3,\n",
      ",a,,b,y\n,1.5,,é,1\n,-2,,x y,2\n,30,,é,3\n",
      "# a,b,y\n1.5e+00 é 1.0e+00\n-2.0e+00 \"x y\" 2.0e+00\n3.0e+01 é 3.0e+00\n",
      "| a | b | y |\n|---|:--|--:|\n| 1.5 | é | 1 |\n| -2 | x y | 2 |\n| 30 | é | 3 |\n",
      "```csv\na,b,y\n+1.5,é,1\n−2,x y,2\n30.,é,3\n```\n",
      utf16(u"\uFEFFa\tb\ty\r\n1.5\té\t1\r\n-2\tx y\t2\r\n30\té\t3\r\n", false),
      utf16(u"a,b,y\n1.5,é,1\n-2,x y,2\n30,é,3\n", true),
      gzip("a,b,y\n1.5,é,1\n") + gzip("-2,x y,2\n30,é,3\n"),
  }));
  INFO(saved);
  CHECK(dump(read_text(saved)) == kClean);
}

TEST_CASE("quotes follow RFC 4180, and are text in the middle of a cell") {
  const Table table = read_text("t,y\n\"a, \"\"b\"\"\",1\n\"two\r\nlines\",2\n5\" disk,3\n\"Big\" Joe,4\n");
  CHECK(table.strings("t") == Strings{"a, \"b\"", "two\r\nlines", "5\" disk", "\"Big\" Joe"});
  CHECK_THAT(data_of(table).origins.locate(2), mentions("line 5 of"));
}

TEST_CASE("a header is told from data") {
  CHECK(dump(read_text("a,y\n1,2\n3,4\n")) == "a:number=1|3; y:number=2|4");
  CHECK(dump(read_text("M,0.5\nF,0.25\n")) == "c1:category=M|F; c2:number=0.5|0.25");
  CHECK(dump(read_text("1,,\n2,3,4\n5,6,7\n")) == "c1:number=1|2|5; c2:number=|3|6; c3:number=|4|7");
  CHECK(read_text("colour,size\nred,big\nblue,big\n").names() == Strings{"colour", "size"});
  CHECK(read_text("red,big\nblue,big\nred,small\n").rows() == 3);
  CHECK(read_text("0,1\n0.5,0.25\n0.75,2\n").names() == Strings{"0", "1"});
  CHECK(read_text("0,1\n1,0\n1,1\n").rows() == 3);
  CHECK(read_text("land,2019,2020\nPeru,1.5,2\nChad,3.5,4\n").names() == Strings{"land", "2019", "2020"});
  CHECK(read_text("# of rooms,y\n1,2\n3,4\n").names() == Strings{"# of rooms", "y"});
  CHECK(read_text("id,400,410,420\n" + repeat("s,0.5,0.25,1\n", 3)).names() == Strings{"id", "400", "410", "420"});
  CHECK(read_text("id,400,410\n" + repeat("s,5,2\n", 3)).names() == Strings{"id", "400", "410"});
  CHECK(read_text("s,400,410,420\n" + repeat("t,390.5,415.5,431.5\n", 3)).rows() == 4);

  CHECK(read_text("400,500\n1,2\n", {.header = true}).names() == Strings{"400", "500"});
  CHECK(read_text("a,b\nc,d\n", {.header = false}).rows() == 2);
  CHECK_THAT(guesses_of(read_text("400,500\n1,2\n")), mentions("no header"));
}

TEST_CASE("a header may take several rows") {
  CHECK(dump(read_text(",a,a,b,b\n,min,max,min,max\ng,,,,\nx,1,2,3,4\nz,5,6,7,8\n")) ==
        "g:category=x|z; a_min:number=1|5; a_max:number=2|6; b_min:number=3|7; b_max:number=4|8");
  CHECK(read_text("g,a,,b,\n,min,max,min,max\nx,1,2,3,4\nz,5,6,7,8\n").names() ==
        Strings{"g", "a_min", "a_max", "b_min", "b_max"});
  CHECK(read_text(",a,b\nx,,\nz,1,2\nw,3,4\n").rows() == 3);
}

TEST_CASE("a printed data frame has an index without a name above it") {
  CHECK(dump(read_text("      a  y\n17  1.5  1\n4   2.5  2\n")) == "c1:number=17|4; a:number=1.5|2.5; y:number=1|2");
  CHECK(dump(read_text("     a  y\nk\np  1.5  1\nq  2.5  2\n")) == "k:category=p|q; a:number=1.5|2.5; y:number=1|2");
}

TEST_CASE("one column stays one column") {
  CHECK(dump(read_text("x\n1,5\n2,25\n")) == "x:number=1.5|2.25");
  CHECK(dump(read_text("x\n1.5 kg\n2 kg\n")) == "x:number=1.5|2");
  CHECK(dump(read_text("city\nNew York\nSan Jose\n")) == "city:category=New York|San Jose");
  CHECK(dump(read_text("when\n2024-01-31 10:00\n2024-02-01 11:30\n")) ==
        "when:date=2024-01-31 10:00:00|2024-02-01 11:30:00");
}

TEST_CASE("a delimiter inside cells does not mislead") {
  CHECK(read_text("name,list\nfoo,1;2;3;4\nbar,5;6;7;8\n").columns() == 2);
  CHECK(dump(read_text("1,5;2,5\n3,25;4,5\n")) == "c1:number=1.5|3.25; c2:number=2.5|4.5");
  CHECK(dump(read_text("a:y\n1:2\n", {.delimiter = ":"})) == "a:number=1; y:number=2");
  CHECK_THROWS_WITH(read_text("a\n1\n", {.delimiter = "ab"}), mentions("⟦delimiter⟧ cannot be 'ab'"));
}

TEST_CASE("the index columns of pandas and R are known for what they are") {
  const std::string saved = GENERATE(",a,y\n0,5,1\n1,5,2\n", "Unnamed: 0,a,y\n0,5,1\n1,5,2\n",
                                     "\"\",\"a\",\"y\"\n\"1\",5,1\n\"2\",5,2\n", "\"a\" \"y\"\n\"1\" 5 1\n\"2\" 5 2\n");
  const Table table = read_text(saved);
  CHECK(table.numbers("y") == Numbers{1, 2});
  CHECK_THAT(table.guesses().back().text, mentions("numbers the rows"));
}

TEST_CASE("what is skipped is told") {
  const std::string told = guesses_of(read_text("Title\na,y\n1,2\n,\n# note\na,y\n3,4\nTotal,6\n"));
  for (const char* part :
       {"line 1 ('Title')", "1 row without any value", "1 comment line", "1 repeat", "line 8 ('Total,6')"}) {
    CHECK_THAT(told, mentions(part));
  }
  CHECK(read_text("sex,n\nTotal,3\nMale,1\nTotal,5\n").rows() == 3);
  CHECK(read_text("colour,y\n#ff0000,1\n#00ff00,2\n").rows() == 2);
  CHECK(guesses_of(read_text("a,y\n1.5,2\n")).empty());
}

TEST_CASE("a malformed file is refused with its line") {
  const auto [content, cause] = GENERATE(table<std::string, std::string>({
      {"", "is empty"},
      {"a,y\n", "a header and no rows"},
      {"a,b,y\n1,2,3\n4,5\n6,7,8\n", "has 2 cells where 3 were expected"},
      {"a,b,y\n4,5\n1,2,3\n6,7,8\n", "Line 2 of"},
      {"a,b,y\n1,2,3\n6,7,8\n4", "Line 4 of"},
      {"a,y\n1,5,2,5\n3,5,4,5\n", "has 4 cells where 2 were expected"},
      {"a,y\n1,2\n\"3,4\n5,6\n", "opens on line 3"},
      {"a,y\nx,2\n\"z,4\n\"w\",6\n", "opens on line 3"},
      {std::string(100, '\0'), "binary data"},
      {"PAR1\x15\x04", "Parquet"},
      {zip({{"[Content_Types].xml", "<x/>"}}, true), "Excel"},
      {zip({{"t.csv", "a,y\n1,2\n"}}, true), "Unpack it"},
      {gzip("t.csv" + std::string(252, '\0') + "ustar" + std::string(250, '\0') + "a,y\n1,2\n"), "tar archive"},
      {"[{\"a\": 1}]", "JSON"},
      {gzip(repeat("a,y\n1,2\n", 100)).substr(0, 25), "cut short"},
      {utf16(u"\uFEFFa,y\n1,2\n", false) + "x", "not UTF-16LE"},
  }));
  INFO(content);
  CHECK_THROWS_AS(read_text(content), InputError);
  CHECK_THROWS_WITH(read_text(content), mentions(cause));
}

TEST_CASE("the first fault of a long file is the one reported") {
  const std::string rows = repeat("1.5,2.5,3.5\r\n", 100'000);
  CHECK_THROWS_WITH(read_text("a,b,y\r\n" + rows + "1,2\r\n" + rows + "1\r\n"), mentions("Line 100002 of"));
}

TEST_CASE("an encoding can be named") {
  CHECK(read_text("t,y\n\xE4\xE0,1\n", {.encoding = "windows-1251"}).strings("t") == Strings{"да"});
  CHECK_THROWS_WITH(read_text("t,y\n\xE9,1\n", {.encoding = "utf-8"}), mentions("Line 2 of"));
  CHECK_THROWS_WITH(read_text("t,y\nx,1\n", {.encoding = "runic"}), mentions("⟦encoding⟧ cannot be 'runic'"));
}

TEST_CASE("limits are refused with their numbers") {
  CHECK_THROWS_WITH(read_text("t,y\nx,1\n" + std::string(kMaxCellBytes + 1, 'x') + ",2\n"),
                    mentions("the limit is 1000000"));
  CHECK_THROWS_WITH(read_text(repeat("1,", kMaxColumns) + "1\n"), mentions("more than 250000 cells"));
  CHECK_THROWS_WITH(read_text(repeat(gzip(std::string(1 << 20, 'x')), 100)), mentions("longer than 32000000 bytes"));
  const std::string endless =
      gzip("a,y\n1,2\n") + repeat(gzip(std::string(1 << 16, ' ') + repeat("\n" + std::string(1 << 16, ' '), 15)), 1000);
  CHECK_THROWS_WITH(read_text(endless), mentions("past the limit of 500 times"));
}

TEST_CASE("several files and a folder are one table, matched by name") {
  const Folder folder;
  folder.write("1.csv", "a,b,y\n1.5,é,1\n");
  folder.write("2.csv.gz", gzip("Y;b;a;\n2;x y;-2;\n3;é;30,0;\n"));
  folder.write("notes.txt", "Nothing to read here.");
  const Table table = read_table(folder.path());
  CHECK(dump(table) == kClean);
  CHECK_THAT(guesses_of(table), mentions("skipped 'notes.txt'"));
  CHECK_THAT(data_of(table).origins.locate(2), mentions("line 3 of") && mentions("2.csv.gz"));

  folder.write("3.csv", "a,y\n1,2\n");
  CHECK_THROWS_WITH(read_table(folder.path()), mentions("has a column 'b' that") && mentions("3.csv lacks"));
  CHECK_THROWS_WITH(read_table(Folder().path()), mentions("holds no .csv"));
  CHECK_THROWS_WITH(read_table(folder.path() / "4.csv"), mentions("No such file"));
}

TEST_CASE("a pipe is read like a file, also when its last row changes a column's type") {
  const Folder folder;
  REQUIRE(mkfifo((folder.path() / "pipe").c_str(), 0600) == 0);
  std::thread writer([&] { folder.write("pipe", "code,y\n" + repeat("1,2\n", 1000) + "A,3\n"); });
  const Table table = read_table(folder.path() / "pipe");
  writer.join();
  CHECK(table.rows() == 1001);
  CHECK(table.summary()[0].distinct == 2);
  CHECK_THROWS_WITH(read_table("/dev/zero"), mentions("binary data"));
}

TEST_CASE("cells are written so that they read back, and run nothing") {
  CsvWriter csv;
  for (const char* text : {"a,b", "say \"hi\"", "=1+2", "@SUM(A1)", "-1", "+", "<=50K"}) csv.add(text);
  csv.add(0.1F);
  csv.add(std::nan(""));
  csv.end_row();
  csv.add("");
  csv.end_row();
  CHECK(csv.text() == "\"a,b\",\"say \"\"hi\"\"\",'=1+2,'@SUM(A1),-1,+,<=50K,0.1,\n\"\"\n");
  CHECK(csv.guarded() == 2);

  CsvWriter unguarded(false);
  unguarded.add("=1+2");
  CHECK(unguarded.text() == "=1+2");
}

}  // namespace manyfit::test
