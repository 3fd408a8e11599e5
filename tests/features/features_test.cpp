#include "ensemble/tabular/features/features.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "lib/core/parallel.hpp"
#include "lib/io/table_reader.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/features.hpp"

namespace manyfit::test {
namespace {

using Floats = std::vector<float>;

const FeatureOptions kY{.target = {"y"}};
const FeatureOptions kUnscaled{.target = {"y"}, .scale = Scale::none};

Floats floats(const Buffer<float>& buffer) { return {buffer.data(), buffer.data() + buffer.size()}; }
Floats inputs(const Features& features, const Table& table) { return floats(features.encode(table, Encode::inputs).x); }

std::string notices(const Table& table, const FeatureOptions& options = kY) {
  std::string heard;
  fit_features(table, options, [&](const std::string& notice) { heard += notice + "\n"; });
  return heard;
}

template <class Row>
std::string rows_of(const std::string& header, int count, Row&& row) {
  std::string text = header + "\n";
  for (int i = 0; i < count; ++i) text += row(i) + "\n";
  return text;
}

}  // namespace

TEST_CASE("numbers are standardised, and categories get an input each") {
  const Table table = read_text("a,k,y\n1,b,10\n3,a,30\n");
  const Features features = fit_features(table, {.target = {"y"}, .task = Task::regression});
  const Encoded encoded = features.encode(table, Encode::inputs_and_targets);
  CHECK(floats(encoded.x) == Floats{-1, 0, 1, 1, 1, 0});
  CHECK(floats(encoded.y) == Floats{-1, 1});
  CHECK(features.target(0).scaling == Scaling{20, 10});
}

TEST_CASE("robust scaling uses the median and the quartiles") {
  const Table table = read_text("a,rare,y\n1,0,1\n2,0,2\n3,0,3\n5,0,4\n1000,10,5\n");
  const Features features = fit_features(table, {.target = {"y"}, .scale = Scale::robust});
  CHECK(features.columns[0].scaling == Scaling{3, 3});
  CHECK(features.columns[1].scaling == Scaling{0, 4});
}

TEST_CASE("without scaling, the inputs are the array") {
  const Floats matrix{0.1F, -3e38F, 7, 1e-40F, 5e20F, 7, -0.3F, 2, 7};
  Table table;
  table.add_matrix(matrix, 3).add_column("y", Numbers{1.5, 2, 4});
  CHECK(inputs(fit_features(table, kUnscaled), table) == matrix);
}

TEST_CASE("numbers are centred before they are narrowed") {
  const Table table = read_text("t,y\n1700000000001,1\n1700000000002,2\n1700000000003,4\n");
  const Floats x = inputs(fit_features(table, kY), table);
  CHECK(x == Floats{-x[2], 0, static_cast<float>(std::sqrt(1.5))});
}

TEST_CASE("scaling is fitted on the chosen rows, counted among the usable ones") {
  const Table table = read_text("a,y\n100,\n1,1\n500,2\n3,4\n");
  Features features = Features::choose(table, kY);
  features.fit_scaling(table, std::vector<uint32_t>{2, 0});
  CHECK(features.rows == 3);
  CHECK(features.columns[0].scaling == Scaling{2, 1});
  CHECK(features.encode(table, Encode::inputs_and_targets).positions == std::vector<uint32_t>{1, 2, 3});
  CHECK(features.encode(table, Encode::inputs).rows == 4);
  CHECK_THAT(notices(table), mentions("Left out 1 row") && mentions("line 2 of"));
}

TEST_CASE("columns are matched by name") {
  const Features features =
      fit_features(read_text("id,a,b,y\n1,1,2,1\n1,3,5,2\n2,4,4,4\n"), {.target = {"y"}, .ignore = {"id"}});
  CHECK(inputs(features, read_text("b,a\n2,1\n")) == inputs(features, read_text("id,a,b,y\n9,1,2,0\n")));
  CHECK_THROWS_WITH(inputs(features, read_text("b,c\n2,1\n")), mentions("lacks the column 'a'"));
}

TEST_CASE("a missing number is filled and flagged, in text and in an array alike") {
  const Features features = fit_features(read_text("c1,c2,c3,y\n1,4,3,1\n2,,4,2\n3,8,5,4\n"), kUnscaled);
  CHECK(inputs(features, read_text("1,,3\n")) == Floats{1, 6, 3, 1});
  CHECK(inputs(features, Table().add_matrix({1, std::nanf(""), 3}, 3)) == Floats{1, 6, 3, 1});
  CHECK_THROWS_WITH(inputs(features, Table().add_matrix({1, 2, 3, 4}, 4)), mentions("expects 3"));
}

TEST_CASE("what training never saw stays finite, and is counted") {
  const Features features = fit_features(read_text("a,k,y\n1,x,1\n3,z,2\n2,z,4\n"), kUnscaled);
  Table table;
  table.add_column("a", Numbers{std::nan(""), 1e300, -HUGE_VAL}).add_column("k", Strings{"new", "NA", "Z"});
  const Encoded encoded = features.encode(table, Encode::inputs);
  CHECK(floats(encoded.x) == Floats{2, 0, 0, 2'000'003, 0, 0, -1'999'999, 0, 1});
  Surprises twice = encoded.surprises;
  twice.add(encoded.surprises);
  CHECK_THAT(twice.message(), mentions("2 cells with an unseen category (2 in 'k')") &&
                                  mentions("(2 in 'a', 2 in 'k')") && mentions("4 cells far outside"));
  CHECK(features.encode(read_text("a,k\n5,x\n"), Encode::inputs).surprises.message().empty());
}

TEST_CASE("a line that gets no prediction is named in the warning") {
  const Features features = fit_features(read_text("a,b,y\n1,2,1\n3,5,2\n4,4,4\n"), kY);
  const auto warning = [&](const std::string& text) {
    const Folder folder;
    const Table table = TableReader({folder.write("t.csv", text)}, features.schema(Encode::inputs)).read_all();
    return features.encode(table, Encode::inputs).surprises.message();
  };
  CHECK_THAT(warning("a,b\n1,2\nTotal,2\n"), mentions("skipped line 3"));
  CHECK_THAT(warning("1,2\n"), mentions("in the order of training"));
  CHECK(warning("a;b\n1,5;2\n").empty());
}

TEST_CASE("a category is found again after a spreadsheet has made a number of it") {
  const Features features = fit_features(read_text("zip,y\n02134,1\n10001,2\n00501,4\n"), kY);
  CHECK(inputs(features, read_text("zip\n2134\n10001.0\n")) == Floats{0, 1, 0, 0, 0, 1});
}

TEST_CASE("1 and 0 find True and False") {
  const Features features = fit_features(read_text("k,y\nTrue,1\nFalse,2\nTrue,4\n"), kY);
  CHECK(inputs(features, read_text("k\n1\n0\n")) == Floats{0, 1, 1, 0});
}

TEST_CASE("text or two values mean classes, sorted and spelled as in the data") {
  const auto classes = [](const std::string& text, std::optional<Task> task = {}) {
    return fit_features(read_text(text), {.target = {"y"}, .task = task}).classes();
  };
  CHECK(classes("a,y\n1,no\n2,Yes\n3,maybe\n") == Strings{"Yes", "maybe", "no"});
  CHECK(classes("a,y\n1,1\n2,0\n3,1.0\n4,0.0\n") == Strings{"0", "1"});
  CHECK(classes("a,y\n1,+1\n2,-1\n") == Strings{"-1", "+1"});
  CHECK(classes("a,y\n1,10\n2,9\n3,-1\n", Task::classification) == Strings{"-1", "9", "10"});
  CHECK(classes("a,y\n" + repeat("1,0.0\n", 1000) + "2,1.0\n") == Strings{"0.0", "1.0"});
  CHECK(classes("a,y\n1,10\n2,9\n3,-1\n").empty());
  CHECK_THAT(notices(read_text("a,y\n" + repeat("1,1\n1,2\n1,3\n", 2))), mentions("⟦task=classification⟧"));
  CHECK_THAT(notices(read_text("a,y\n1,u\n2,u\n3,v\n")), mentions("only one row of the class 'v'"));

  const Features features = fit_features(read_text("a,y\n1,v\n2,u\n"), kY);
  CHECK(floats(features.encode(read_text("a,y\n1,u\n1,NA\n1,v\n"), Encode::inputs_and_targets).y) == Floats{0, 1});
  CHECK_THROWS_WITH(features.encode(read_text("a,y\n1,w\n"), Encode::inputs_and_targets), mentions("never saw"));
}

TEST_CASE("dates give a trend, and the cycles that they run through") {
  const auto periods = [](const std::string& rows) {
    return fit_features(read_text("d,y\n" + rows), kY).columns[0].periods;
  };
  CHECK(periods("06:00,1\n18:00,2\n") == Numbers{86'400});
  CHECK(periods("2024-01-01,1\n2024-01-10,2\n") == Numbers{604'800});
  CHECK(periods("2024-01-01 06:00,1\n2024-12-10,2\n").size() == 3);

  const Table table = read_text("d,y\n06:00,1\n18:00,2\n");
  const Floats x = inputs(fit_features(table, kY), table);
  CHECK(Floats{x[0], x[1], x[3], x[4]} == Floats{-1, 1, 1, -1});
}

TEST_CASE("identifiers and empty columns are left out, and a number only if its name says so") {
  const Table table = read_text(rows_of("user_id,year,name,shop_id,void,y", 30, [](int i) {
    return fmt::format("{0},{1},user{0},{2},,{3}", i, 1990 + i, i % 3, i * i % 7 + 0.5);
  }));
  CHECK(fit_features(table, kY).inputs() == 2);
  CHECK_THAT(notices(table), mentions("free text: 'user_id' and 'name'") && mentions("no values: 'void'"));
  CHECK(fit_features(table, {.target = {"y"}, .categorical = {"name"}}).inputs() == 32);
}

TEST_CASE("rare categories share one input") {
  const Table table =
      read_text(rows_of("k,y", 3000, [](int i) { return fmt::format("k{},{}", i < 1000 ? 0 : i % 500, i); }));
  const Features features = fit_features(table, kY);
  CHECK(features.inputs() == 101);
  CHECK(features.columns[0].categories.front() == "k0");
  CHECK(inputs(features, read_text("k\nk99\n")).back() == 1);
  CHECK_THAT(notices(table), mentions("100 commonest"));
}

TEST_CASE("a feature that all but equals the target is named") {
  const Table table = read_text(rows_of("cents,other,code,y,side", 100, [](int i) {
    return fmt::format("{},{},{},{},{}", 100 * i + i % 3, i + i % 40, i % 2, i, i % 2 == 0 ? "left" : "right");
  }));
  CHECK_THAT(notices(table), mentions("equal to 'cents',"));
  CHECK_THAT(notices(table, {.target = {"side"}}), mentions("equal to 'code',"));
  CHECK(notices(table, {.target = {"y"}, .ignore = {"cents"}}).empty());
}

TEST_CASE("a table that cannot be learned from is refused") {
  const auto [text, options, cause] = GENERATE(table<std::string, FeatureOptions, std::string>({
      {"a,price\n1,2\n", {.target = {"prise"}}, "Did you mean 'price'?"},
      {"a,y\n1,2\n", {}, "⟦target⟧"},
      {"a,y\n1,2\n", {.target = {"y", "Y"}}, "twice"},
      {"a,y\n1,2\n", {.target = {"y"}, .ignore = {"y"}}, "both"},
      {"a,y\n1,2\n", {.target = {"y"}, .ignore = {"a"}}, "No column is left"},
      {"a,y\n1,\n2,NA\n", kY, "No row has a value"},
      {"a,y\n1,u\n2,u\n", kY, "only one class"},
      {"a,y\n1,u\n2,v\n", {.target = {"y"}, .task = Task::regression}, "regression needs numbers"},
      {"a,y,z\n1,0,1\n2,1,0\n3,2,0\n", {.target = {"y", "z"}, .task = Task::classification}, "must have two"},
      {"a,y\n1,2024-01-01\n2,2024-01-02\n3,2024-01-03\n", kY, "holds dates"},
      {"a,y\n1,1\n1e200,2\n", kY, "Line 3 of"},
      {"a,y\n1,1\n1e39,2\n", kUnscaled, "too large"},
      {npy("<f4", "2, 2", bytes_of<float>({1, 2, HUGE_VALF, 4})), {.target = {"c2"}}, "Row 2 of"},
      {rows_of("a,y", 10'001, [](int i) { return fmt::format("1,{}", i); }),
       {.target = {"y"}, .task = Task::classification},
       "the limit is 10000"},
  }));
  const Table table = read_text(text);
  CHECK_THROWS_WITH(fit_features(table, options), mentions(cause));
}

TEST_CASE("a row encodes to the same bits however it was read") {
  const Folder folder;
  const auto path = folder.write("t.csv", rows_of("a,k,y", 60'000, [](int i) {
                                   return fmt::format("{},k{},{}", i % 9 == 0 ? "" : fmt::format("{}", std::sin(i)),
                                                      i % 5, i % 1000 == 7 ? "" : std::to_string(i % 77));
                                 }));
  const Table table = read_table(path);
  const Features features = fit_features(table, kY);
  const Floats whole = floats(features.encode(table, Encode::inputs_and_targets).x);

  Floats streamed;
  TableReader reader({path}, features.schema(Encode::inputs_and_targets));
  while (std::optional<Table> piece = reader.next()) {
    std::ranges::copy(floats(features.encode(std::move(*piece), Encode::inputs_and_targets).x),
                      std::back_inserter(streamed));
  }
  CHECK((streamed == whole));

  Table copy;
  copy.add_column("a", table.numbers("a")).add_column("k", table.strings("k")).add_column("y", table.numbers("y"));
  with_threads(GENERATE(1, 3), [&] {
    CHECK((fit_features(copy, kY).columns == features.columns));
    const Encoded encoded = features.encode(std::move(copy), Encode::inputs_and_targets);
    CHECK((floats(encoded.x) == whole));
  });
}

TEST_CASE("features survive JSON, and damaged ones are refused") {
  const Table table =
      read_text("a;k;d;id;y\n1,5%;x;13.01.2024;1;u\n-9;;14.06.2024;2;v\n2%;z;;3;v\n", {.missing = {"-9"}});
  const Features features = fit_features(table, kY);
  nlohmann::json json = features;
  CHECK((nlohmann::json::parse(json.dump()).get<Features>() == features));

  const auto [pointer, value] = GENERATE(Catch::Generators::table<std::string, std::string>({
      {"/targets/0", "99"},
      {"/targets/0", "0"},
      {"/task", R"("regression")"},
      {"/rows", "-1"},
      {"/columns/0/scale", "0"},
      {"/columns/0/shift", "null"},
      {"/columns/0/min", "1e9"},
      {"/columns/1/name", R"("a")"},
      {"/columns/1/categories", R"(["x", "x"])"},
      {"/columns/2/periods", "[0]"},
      {"/columns/4/categories", R"(["u"])"},
      {"/columns", "7"},
  }));
  INFO(pointer);
  json.at(nlohmann::json::json_pointer(pointer)) = nlohmann::json::parse(value);
  CHECK_THROWS_AS(json.get<Features>(), InputError);
}

}  // namespace manyfit::test
