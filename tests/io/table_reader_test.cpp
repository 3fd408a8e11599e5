// New files, read with the types of training.
#include "lib/io/table_reader.hpp"

#include "lib/io/table/table_data.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

using Need = Schema::Need;

const Schema kTrained{{{"id", ColumnType::number, Need::unused},
                       {"a", ColumnType::number},
                       {"zip", ColumnType::category},
                       {"y", ColumnType::number, Need::unused, true}}};

Table stream(std::string_view content, const Schema& schema = kTrained, const ReadOptions& options = {}) {
  const Folder folder;
  return TableReader({folder.write("t.csv", content)}, schema, options).read_all();
}

}  // namespace

TEST_CASE("training's types hold, whatever the new file's order and dialect") {
  const std::string saved =
      GENERATE("id,a,zip,y\n1,7.5,10001,\n2,8,10002,oops\n", "ZIP;other;a\n10001;\"x\";7,5\n10002;y;008\n",
               "1,7.5,10001,0\n2,8,10002,0\n", "1 7.5 10001\n2 8 10002\n", "$7.50,10001\n$8,10002\n");
  CHECK(dump(stream(saved)) == "a:number=7.5|8; zip:category=10001|10002");
}

TEST_CASE("what does not fit training is named") {
  CHECK_THROWS_WITH(stream("id,y\n1,2\n"), mentions("lacks the columns 'a' and 'zip'"));
  CHECK_THROWS_WITH(stream("a,zip\n1,2\nmany,3\n"), mentions("Line 3 of") && mentions("held numbers in training"));
  CHECK_THROWS_WITH(stream("a,zip\n50%,2\n"), mentions("'50%'"));
  CHECK_THROWS_WITH(stream("1,2,3,4,5\n"), mentions("5 columns without names"));
  CHECK_THROWS_WITH(stream("a,zip\n"), mentions("no rows"));
}

TEST_CASE("a row without any value keeps its place within the table") {
  CHECK(dump(stream("a,zip\n1,x\n,\n\n2,x\n,\n,\n")) == "a:number=1||2; zip:category=x||x");
  CHECK(stream("a,zip\n,\n").rows() == 1);
  CHECK(dump(stream("a\n1\n\"\"\n2\n", {{{"a"}}})) == "a:number=1||2");
}

TEST_CASE("training's habits settle what the new file leaves open") {
  CHECK(stream("a;b\n1,234;1\n", {{{"a"}}, {}, ","}).numbers("a") == Numbers{1.234});
  CHECK(stream("a,b\n1.234,1\n", {{{"a"}}, {}, ","}).numbers("a") == Numbers{1.234});
  CHECK(dump(stream("a,b\n-200,1\n", {{{"a"}}, {"-200"}})) == "a:number=");

  const Schema dates{{{.name = "d", .type = ColumnType::date, .date_order = "mdy"}}};
  CHECK(dump(stream("d\n01/02/2024\n", dates)) == "d:date=2024-01-02");
  CHECK_THAT(guesses_of(stream("d\n01/02/2024\n", dates)), mentions("--date-order"));
  CHECK(dump(stream("d\n01/02/2024\n13/02/2024\n", dates)) == "d:date=2024-02-01|2024-02-13");
  CHECK_THROWS_WITH(stream("d\n" + repeat("01/02/2024\n", 100'000) + "13/02/2024\n", dates),
                    mentions("Line 100002 of") && mentions("⟦date_order⟧"));
}

TEST_CASE("a first row of words is not passed over as units") {
  CHECK_THROWS_WITH(stream("a,b,g\nn.d.,n.d.,red\n5,1,red\n6,2,red\n", {{{"a"}, {"b"}}}), mentions("Line 2 of"));
}

TEST_CASE("a last row called Total is predicted, but not scored") {
  const std::string text = "g,a,y\nred,1,1\nblue,2,1\nTotal,3,2\n";
  CHECK(stream(text, {{{"a"}, {"y", ColumnType::number, Schema::Need::unused, true}}}).rows() == 3);
  CHECK(stream(text, {{{"a"}, {"y", ColumnType::number, Schema::Need::required, true}}}).rows() == 2);
}

TEST_CASE("another unit than training's is refused") {
  const Schema weights{{{.name = "v", .unit = "kg"}}};
  CHECK(stream("v\n12 kg\n", weights).numbers("v") == Numbers{12});
  CHECK_THROWS_WITH(stream("v\n12 lb\n12 g\n", weights), mentions("'12 lb'") && mentions("in 'kg'"));
  CHECK_THAT(guesses_of(stream("v\n0.12\n", {{{.name = "v", .unit = "%"}}})), mentions("not as 50%"));
}

TEST_CASE("True and False are 1 and 0 where training had numbers") {
  CHECK(stream("v\nTrue\nFALSE\n1\n", {{{"v"}}}).numbers("v") == Numbers{1, 0, 1});
}

TEST_CASE("where training had durations, a time of day is one too") {
  const Schema laps{{{.name = "v", .unit = "h:m:s"}}};
  CHECK(stream("v\n01:00:05\n", laps).numbers("v") == Numbers{3605});
}

TEST_CASE("training's points do not settle a file with semicolons") {
  const Schema points{{{"a"}, {"b"}}, {}, "."};
  CHECK_THROWS_WITH(stream("a;b\n12.345;1\n", points), mentions("⟦decimal⟧"));
  CHECK(stream("a;b\n12.345;1\n", points, {.decimal = ","}).numbers("a") == Numbers{12'345});
  CHECK(stream("a;b\n12.345;0.5\n", points).numbers("a") == Numbers{12.345});
}

TEST_CASE("where training had dates, shorter spellings are dates too") {
  const Schema dates{{{.name = "d", .type = ColumnType::date, .date_order = "ymd"}}};
  CHECK(dump(stream("d\n20230403\n23-01-05\n", dates)) == "d:date=2023-04-03|2023-01-05");
  CHECK_THROWS_WITH(stream("d\n44929\n", dates), mentions("format the column as dates"));
  CHECK_THROWS_WITH(stream("d\n23-01-05\n", {{{"d", ColumnType::date}}}), mentions("⟦date_order=ymd⟧"));
}

TEST_CASE("a long file comes in bounded pieces") {
  constexpr size_t kRows = 500'000;
  const Folder folder;
  TableReader reader({folder.write("t.csv", "a,zip\n" + repeat("1.5,x\n", kRows))}, kTrained);
  size_t rows = 0;
  while (const std::optional<Table> piece = reader.next()) {
    CHECK(piece->rows() < kRows / 4);
    CHECK_THAT(data_of(*piece).origins.locate(0), mentions("line " + std::to_string(rows + 2) + " of"));
    rows += piece->rows();
  }
  CHECK(rows == kRows);
}

TEST_CASE("an array must be as wide as training's") {
  const Schema trained{{{"c1"}, {"c2"}, {"y", ColumnType::number, Need::required, true}}};
  const Folder folder;
  const ReadOptions labelled{.labels = folder.write("y.npy", npy("|u1", "1,", "\x09"))};
  CHECK(dump(stream(npy("|u1", "1, 2", "\x01\x02"), trained, labelled)) == "c1:number=1; c2:number=2; y:number=9");
  CHECK_THROWS_WITH(stream(npy("|u1", "1, 2", "\x01\x02"), trained), mentions("⟦labels⟧"));
  CHECK_THROWS_WITH(stream(npy("|u1", "1, 3", "\x01\x02\x03"), trained),
                    mentions("3 columns without names, and the model expects 2"));
  CHECK_THROWS_WITH(stream(npy("|u1", "2, 2", "\x01\x02\x03\x04"), trained, labelled), mentions("1 label"));
}

}  // namespace manyfit::test
