// Public tables, from the folder that MANYFIT_DATA names.
#include <set>

#include <nlohmann/json.hpp>

#include "ensemble/tabular/features/features.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/features.hpp"
#include "tests/support/real_data.hpp"

namespace manyfit::test {

namespace fs = std::filesystem;

TEST_CASE("messy public tables give the rows and means that pandas does when it is told how") {
  const auto folder = real_data("messy");
  if (!folder) return;
  const auto expected = nlohmann::json::parse(content_of(*folder / "expected.json"));
  REQUIRE_FALSE(expected.empty());
  for (const auto& file : expected.items()) {
    INFO(file.key());
    const Table table = read_table(*folder / file.key());
    CHECK(table.rows() == file.value().at("rows").get<size_t>());
    for (const auto& mean : file.value().at("mean").items()) {
      CHECK(table.summary().at(table.find(mean.key()).value()).mean.value() ==
            Approx(mean.value().get<double>()).margin(1e-6));
    }
  }
}

TEST_CASE("csv-spectrum's cells are read as they are") {
  const auto folder = real_data("csv-spectrum");
  if (!folder) return;
  size_t cells = 0;
  for (const fs::path& path : fs::directory_iterator(*folder)) {
    if (path.extension() != ".csv") continue;
    INFO(path.string());
    const Table table = read_table(path);
    const auto rows = nlohmann::json::parse(content_of(fs::path(path).replace_extension(".json")));
    REQUIRE(table.rows() == rows.size());
    for (const std::string& name : table.names()) {
      for (size_t row = 0; row < rows.size(); ++row, ++cells)
        CHECK(table.strings(name)[row] == rows[row].at(name).get<std::string>());
    }
  }
  CHECK(cells > 0);
}

TEST_CASE("awkward inputs give their right results") {
  const auto folder = real_data("../inputs");
  if (!folder) return;
  const auto fit = [&](const char* name) { return fit_features(read_table(*folder / name), {.target = {"y"}}); };
  CHECK_THROWS_WITH(fit("one_typo.csv"),
                    mentions("Line 19") && mentions("'12..5' in column 'b'") && mentions("⟦missing⟧"));
  CHECK_THROWS_WITH(fit("infinite.csv"), mentions("Line 7") && mentions("column 'b'"));
  CHECK_THROWS_WITH(fit("short_row.csv"), mentions("Line 12") && mentions("2 cells where 3"));
  CHECK_THROWS_WITH(fit("open_quote.csv"), mentions("line 5"));
  CHECK_THROWS_WITH(fit("same_name_twice.csv"), mentions("called 'y'"));
  CHECK(fit("label_spellings.csv").classes() == Strings{"0", "1"});
  CHECK(fit("namibia.csv").columns[0].categories == Strings{"BW", "NA", "ZA"});
  CHECK(fit("leading_zeros.csv").columns[0].type == ColumnType::category);
  CHECK(fit("late_text.csv").columns[0].distinct == 6);
  CHECK(fit("missing_target.csv").rows == 36);
  CHECK(fit("markup_in_text.csv").classes() == Strings{"=1+2", "it's <b>"});

  const Encoded times = fit("large_offset.csv").encode(read_table(*folder / "large_offset.csv"), Encode::inputs);
  CHECK(std::set(times.x.data(), times.x.data() + times.rows).size() == times.rows);
}

}  // namespace manyfit::test
