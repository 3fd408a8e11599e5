#include "tests/cli/shell.hpp"
#include "tests/export/portable/compilers.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/real_data.hpp"

namespace manyfit::test {

TEST_CASE("Markup in names and labels stays text in a C header") {
  const auto path = real_data("../inputs/markup_in_text.csv");
  if (!path) return;
  const std::string table = path->string();
  const Shell shell;
  shell.output_of("manyfit train '" + table + "' --target y --recipe plain --out markup.safetensors");
  shell.output_of("manyfit export markup.safetensors --out markup.h");
  shell.write("main.c", R"(#include <stdio.h>
#include "markup.h"
int main(void) {
  const markup_input rows[] = {{.script_alert_1_script = 0, .b_error = 2}, {.script_alert_1_script = 1, .b_error = 2}};
  return printf("%s\n%s\n", markup_predict(&rows[0]).y, markup_predict(&rows[1]).y) < 0;
}
)");
  CHECK(shell.output_of(kCompileC + "main.c -lm -o main && ./main") == "=1+2\nit's <b>\n");
}

}  // namespace manyfit::test
