#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/real_data.hpp"

namespace manyfit::test {

TEST_CASE("64 members with the default recipe tell the penguins' species") {
  const auto path = real_data("tables/penguins.csv");
  if (!path) return;
  const std::string table = path->string();
  const Shell shell;
  shell.output_of("manyfit train '" + table + "' --target species -n 64 --out penguins.safetensors");
  const auto predicted = lines_of(shell.output_of("manyfit predict penguins.safetensors '" + table + "'"));
  const auto actual = lines_of(shell.read(table));
  REQUIRE(predicted.size() == 345);
  CHECK(predicted.front() == "species,species_p_Adelie,species_p_Chinstrap,species_p_Gentoo");

  const auto species = [](const std::string& line) { return line.substr(0, line.find(',')); };
  int wrong = 0;
  for (size_t line = 1; line < predicted.size(); ++line) {
    wrong += species(predicted[line]) == species(actual[line]) ? 0 : 1;
  }
  CHECK(wrong <= 5);
}

}  // namespace manyfit::test
