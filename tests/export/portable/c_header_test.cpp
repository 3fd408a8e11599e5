// Compiles exported headers and runs them, against `predict`.
#include <algorithm>
#include <cmath>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ensemble/export/portable/c/spelling.hpp"
#include "ensemble/model/model.hpp"
#include "tests/cli/shell.hpp"
#include "tests/export/portable/compilers.hpp"
#include "tests/export/portable/gallery.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

using portable::Type;
using portable::c::literal;

const std::vector<Exhibit>& exhibits() {
  static const std::vector<Exhibit> all = gallery();
  return all;
}

const Exhibit& exhibit_named(const std::string& name) { return *std::ranges::find(exhibits(), name, &Exhibit::name); }

std::string hexadecimal(const std::string& text) {
  std::string digits;
  for (const unsigned char c : text) digits += fmt::format("{:02x}", c);
  return digits;
}

/// Prints one value on each line. C has no overloads, so this part is C++.
constexpr const char* kPrinters = R"(#include <stdio.h>
static void show(double number) { printf("%.17g\n", number); }
static void show(float number) { show((double)number); }
static void show(int truth) { show((double)truth); }
static void show(const char* text) { for (; *text; ++text) printf("%02x", (unsigned char)*text); puts(""); }
static void show(long long label) { char text[32]; snprintf(text, sizeof text, "%lld", label); show(text); }
template <class T, size_t N> static void show(const T (&list)[N]) { for (const T& value : list) show(value); }
)";

/// Statements that predict all new rows, and print each output of each.
std::string driver_of(const Exhibit& exhibit) {
  std::string rows;
  for (size_t row = 0; row < exhibit.rows; ++row) {
    std::vector<std::string> cells;
    for (const Cells& input : exhibit.inputs) {
      for (size_t i = row * input.width; i < (row + 1) * input.width; ++i) {
        if (input.texts.empty()) {
          cells.push_back(literal(input.numbers[i], exhibit.is_array ? Type::real : Type::float64));
        } else {
          cells.push_back(input.texts[i].empty() && row % 2 == 0 ? "NULL" : literal(input.texts[i]));
        }
      }
    }
    rows += fmt::format("{{{}}},\n", fmt::join(cells, ", "));
  }
  std::string shows;
  for (portable::c::FieldNames fields; const Cells& output : exhibit.outputs)
    shows += fmt::format("show(output.{}); ", fields.add(output.name));
  return fmt::format(
      "{{ const {} = {{{}}};\nfor (const auto& row : rows) {{ auto output = {}_predict({}); {}}} }}\n",
      exhibit.is_array ? fmt::format("float rows[][{}]", exhibit.inputs[0].width) : exhibit.name + "_input rows[]",
      rows, exhibit.name, exhibit.is_array ? "row" : "&row", shows);
}

void check_printed(const Exhibit& exhibit, std::istream& printed) {
  for (size_t row = 0; row < exhibit.rows; ++row) {
    for (const Cells& output : exhibit.outputs) {
      for (size_t i = row * output.width; i < (row + 1) * output.width; ++i) {
        INFO(exhibit.name << ", row " << row << ", " << output.name);
        std::string line;
        REQUIRE(std::getline(printed, line));
        if (output.numbers.empty()) {
          CHECK(line == hexadecimal(output.texts[i]));
          continue;
        }
        const double expected = output.numbers[i];
        const double size = std::abs(expected - output.numbers[0]);  // so that a large shift loosens nothing
        CHECK(std::abs(std::stod(line) - expected) <= output.tolerance + Exhibit::kRelativeTolerance * size);
      }
    }
  }
}

/// The indented lines of the comment at the top, as the body of a function.
std::string usage_of(const std::string& header) {
  std::string code;
  for (const std::string& line : lines_of(header.substr(0, header.find("#ifndef")))) {
    if (line.starts_with("//     ")) code += line.substr(2) + "\n";
  }
  return "{\n" + code + "(void)prediction;\n}\n";
}

}  // namespace

TEST_CASE("The headers of all kinds of model compile cleanly in one file, and predict the same") {
  const Shell shell;
  std::string includes;
  std::string drivers;
  std::string usages;
  for (const Exhibit& exhibit : exhibits()) {
    export_model(exhibit.model, shell.path(exhibit.name + ".h"), exhibit.options);
    includes += fmt::format("#include \"{0}.h\"\n#include \"{0}.h\"\n", exhibit.name);
    drivers += driver_of(exhibit);
    usages += usage_of(shell.read(exhibit.name + ".h"));
  }
  shell.write("usages.c", "#include <errno.h>\n" + includes + "int main(void) {\n" + usages + "return 0;\n}\n");
  shell.output_of(kCompileC + "usages.c -lm -o usages && ./usages");

  shell.write("all.cpp", kPrinters + includes + "int main() {\n" + drivers + "}\n");
  std::istringstream printed(shell.output_of(kCompileCpp + "all.cpp -o all && ./all"));
  for (const Exhibit& exhibit : exhibits()) check_printed(exhibit, printed);
  CHECK(printed.peek() == EOF);
}

TEST_CASE("The gallery has what its names promise") {
  const auto model = [](const char* name) -> const Model& { return model_of(exhibit_named(name).model); };
  CHECK(model("diverged").members[1].status == Status::diverged);
  CHECK(model("sweep").networks.size() > 1);
  CHECK(model("embeddings").networks[0].chain()->layers[0].kind == LayerKind::lookup);
  CHECK(model("embeddings").features.columns[3].periods.size() > 1);
  CHECK(model("others").features.columns[0].has_other);
  CHECK(model("marks").features.missing_marks.size() == 2);
  CHECK(model("array_classes").temperature != 1);
}

TEST_CASE("An optimised C program of two files can use one header in both") {
  const Shell shell;
  const Exhibit& exhibit = exhibit_named("array_classes");
  export_model(exhibit.model, shell.path("3 Kinds.h"));
  shell.write("one.c",
              "#include \"3 Kinds.h\"\nfloat one(const float* x) { return model_3_kinds_predict(x).y_p[0]; }\n");
  const std::vector<double>& x = exhibit.inputs[0].numbers;
  shell.write("main.c", fmt::format(R"(#include <stdio.h>
#include "3 Kinds.h"
float one(const float* x);
int main(void) {{
  const float x[] = {{(float){}, (float){}, (float){}, (float){}}};
  return printf("%.9g %s", (double)one(x), model_3_kinds_classes[2]) < 0;
}}
)",
                                    x[4], x[5], x[6], x[7]));
  const std::string printed = shell.output_of(kCompileC + "-O2 one.c -x c main.c -lm -o both && ./both");
  CHECK(std::stod(printed) == Approx(exhibit.outputs[1].numbers[3]).margin(1e-5));
  CHECK(printed.ends_with(" 10"));
}

TEST_CASE("The example in the docs prints what predict does") {
  const Shell shell;
  shell.output_of("manyfit train '" MANYFIT_SOURCE_DIR
                  "/examples/data/houses.csv' --target price --hidden 8 --epochs 2");
  shell.output_of("manyfit export houses.safetensors --out houses.h");
  shell.output_of("sed -n '/^```c$/,/^```$/{/^```/!p;}' '" MANYFIT_SOURCE_DIR "/docs/export.md' >example.c");
  std::istringstream printed(
      shell.output_of(kCompileC + "-Wno-double-promotion example.c -lm -o example && ./example"));
  double price = 0;
  double spread = 0;
  std::string between;
  printed >> price >> between >> spread;

  shell.write(
      "house.csv",
      "district,kind,area_m2,rooms,built,distance_km,garden,energy_label\nHarbour,detached,99,3,1938,2.4,yes,\n");
  const Prediction expected = load(shell.path("houses.safetensors")).predict(read_table(shell.path("house.csv")));
  CHECK(price == Approx(expected.mean[0]).margin(2));
  CHECK(spread == Approx(expected.std[0]).margin(2));
}

TEST_CASE("An exposure that predict refuses gives NaN") {
  const Shell shell;
  export_model(exhibit_named("exposure").model, shell.path("claims.h"));
  shell.write("main.c", R"(#include <stdio.h>
#include "claims.h"
int main(void) {
  const double years[] = {1, 0, -1, (double)NAN, (double)INFINITY};
  for (int i = 0; i < 5; ++i) {
    const claims_input row = {.years = years[i]};
    const claims_output output = claims_predict(&row);
    putchar(isnan(output.u) && isnan(output.v_std) ? 'N' : '.');
  }
}
)");
  CHECK(shell.output_of(kCompileC + "main.c -lm -o main && ./main") == ".NNNN");
}

TEST_CASE("A long sequence gets a loop, and a workspace that the caller may supply") {
  const Shell shell;
  export_model(exhibit_named("long_sequences").model, shell.path("series.h"));
  const std::string header = shell.read("series.h");
  CHECK(lines_of(header.substr(header.find("series_output output;"))).size() < 200);
  shell.write("main.c", R"(#include <stdio.h>
#include "series.h"
static series_workspace work;
int main(void) {
  const float x[150] = {1, -1};
  memset(&work, 0xFF, sizeof work);
  printf("%d %d", series_predict_in(x, &work).y == series_predict(x).y, sizeof work < 3 * 2 * 150 * 150 * sizeof(float));
}
)");
  CHECK(shell.output_of(kCompileC + "-O2 -Wframe-larger-than=4096 main.c -lm -o main && ./main") == "1 1");
}

TEST_CASE("Two models of one name cannot be taken for each other") {
  const Shell shell;
  for (const char* name : {"robust", "standard"}) {
    std::filesystem::create_directory(shell.path(name));
    export_model(exhibit_named(name).model, shell.path(name) / "model.h");
  }
  shell.write("both.c", "#include \"robust/model.h\"\n#include \"standard/model.h\"\n");
  CHECK_THAT(shell.run(kCompileC + "-fsyntax-only both.c").err, mentions("redefinition"));
}

TEST_CASE("Names become identifiers that are all different") {
  portable::c::FieldNames fields;
  std::vector<std::string> names;
  for (const char* name : {"Floor area (m2)", "floor-area m2", "floor_area_m2_2", "class", "class_", "3d", "面积", "?"})
    names.push_back(fields.add(name));
  CHECK(names == std::vector<std::string>{"floor_area_m2", "floor_area_m2_2", "floor_area_m2_2_2", "class_", "class_2",
                                          "column_3d", "column", "column_2"});
}

}  // namespace manyfit::test
