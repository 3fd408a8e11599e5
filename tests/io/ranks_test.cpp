// Files that are split over ranks.
#include "tests/cli/ranks.hpp"

#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {

TEST_CASE("each rank's files start where the flags say, and any rank's garbled text is told") {
  const Shell shell;
  if (lacks_open_mpi(shell)) return;
  const std::string text = "Logger\n1,2,3\ng,a,y\n,1,2\n" + rows_like("{z},{a}.5,{b}");
  shell.write("1.csv", text);
  shell.write("2.csv", text + text + "K\xF6ln,1,2\n");
  const Outcome outcome = shell.run(on_ranks(2) +
                                    "manyfit train 1.csv 2.csv --split data --recipe plain -n 2 --epochs 2 --target y "
                                    "--skip-rows 2 --header-rows 2");
  INFO(outcome.err);
  CHECK_THAT(outcome.out, mentions("181 rows"));
  CHECK_THAT(outcome.err, mentions("it reads 'Köln'") && mentions("skipped line 65 ('Logger')"));
}

}  // namespace manyfit::test
