// Totals and notes below a table.
#include "lib/io/table/table_data.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kBody = "g,a,y\n" + repeat("red,1.5,10\nblue,2.5,30\n", 10);

}  // namespace

TEST_CASE("totals and notes below the table are skipped, and told") {
  const std::string footer = GENERATE(values<std::string>({
      "Total,40,400\n,,\nSource: our survey,,\n",
      "Total,40,400\r\nAverage,2,20\r\n",
      "合计,40,400\n",
      "All,40,400\n",
      ",40,400\n",
      "All,$40.00,400\n\nFigures are rounded\n",
      "Average,2,20\n",
      "* provisional figures\nSource: our survey\n",
      "--------\n20 rows in set (0.00 sec)\n",
      "Source: our survey,,\n",
      "Source: our survey, 2024\n",
      "\nFigures are rounded\nProvisional\nNote: see above\n",
  }));
  INFO(footer);
  const Table table = read_text(kBody + footer);
  CHECK(dump(table) == dump(read_text(kBody)));
  CHECK(table.summary()[0].distinct == 2);
  CHECK_THAT(guesses_of(table), mentions("skipped line 2"));
}

TEST_CASE("each of several files may have its total") {
  const Folder folder;
  folder.write("1.csv", kBody + "All,40,400\n");
  folder.write("2.csv", kBody + "green,2,20\nAll,42,420\n");
  const Table table = read_table(folder.path());
  CHECK(table.rows() == 41);
  CHECK(table.strings("g").back() == "green");
  CHECK_THAT(data_of(table).origins.locate(20), mentions("line 2 of") && mentions("2.csv"));
}

TEST_CASE("a closing row that may be data stays") {
  CHECK(read_text(kBody + "Average,2.5,10\n").rows() == 21);
  CHECK(read_text(kBody + "dark red,,\n").rows() == 21);
  CHECK(read_text("a,y\n1,0\n1,0\n0,0\n2,0\n").rows() == 4);
  const Table table = read_text(kBody + "All,7,400\n");
  CHECK(table.rows() == 21);
  CHECK_THAT(guesses_of(table), mentions("looks like a total"));
}

}  // namespace manyfit::test
