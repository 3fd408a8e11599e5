// The C header around the function: how to use it, its two structs and its tables.
#include <algorithm>

#include <fmt/format.h>

#include "ensemble/export/formats.hpp"
#include "ensemble/export/portable/c/function_body.hpp"
#include "ensemble/export/portable/c/spelling.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace portable::c {
namespace {

/// Ports as the members of a struct.
struct Fields {
  const std::vector<Port>& ports;
  std::vector<std::string> names{};

  explicit Fields(const std::vector<Port>& all) : ports(all) {
    for (FieldNames taken; const Port& port : ports) names.push_back(taken.add(port.name));
  }

  std::vector<std::string> after(const std::string& access) const {
    return collect<std::string>(names, [&](const std::string& name) { return access + name; });
  }

  std::string as_struct(const std::string& type) const {
    std::string text = fmt::format("typedef struct {} {{\n", type);
    for (size_t i = 0; i < ports.size(); ++i) {
      const Port& port = ports[i];
      text += fmt::format("  {} {}{};  // {}\n", type_name(port.value.type()), names[i],
                          port.is_list ? fmt::format("[{}]", width_of(port.value)) : "",
                          comment(names[i] == port.name ? port.meaning : excerpt(port.name) + ": " + port.meaning));
    }
    return fmt::format("{}}} {};\n\n", text, type);
  }
};

/// Joins items with commas, in lines of some hundred characters.
std::string wrapped(size_t count, const std::function<std::string(size_t)>& item) {
  constexpr size_t kLineLength = 100;
  std::string text;
  for (size_t i = 0, line_start = 0; i < count; ++i) {
    const bool full = text.size() - line_start > kLineLength;
    if (full) line_start = text.size();
    text += (i == 0 ? "" : full ? ",\n   " : ", ") + item(i);
  }
  return text;
}

class Header {
 public:
  explicit Header(const Export& what)
      : model_(what.model),
        prefix_(identifier(what.path.stem().string(), "model")),
        graph_(model_, what.options, has_helper),
        inputs_(graph_.inputs),
        outputs_(graph_.outputs),
        body_(body_of(graph_, inputs_.after(graph_.takes_array() ? "" : "input->"), outputs_.after("output."),
                      prefix_)) {}

  void write(detail::AtomicFile& file) const {
    const std::string declarations = (graph_.takes_array() ? "" : inputs_.as_struct(prefix_ + "_input")) +
                                     outputs_.as_struct(prefix_ + "_output") + classes() + prototypes();
    file.write(fmt::format("{0}#ifndef {1}\n#define {1}\n\n#include <math.h>\n{3}#include <string.h>\n\n{2}", usage(),
                           guard(declarations), declarations, has_workspace() ? "#include <stdlib.h>\n" : ""));
    file.write("\n// The rest is not for callers.\n\n");
    if (!model_.groups.empty()) write_routing(file);
    for (const FunctionBody::Table& table : body_.tables) write_table(graph_, table.name, table.values, file);
    file.write(fmt::format("{}\n{} {{\n  {}_output output;\n{}  return output;\n}}\n{}\n#endif\n", body_.helpers,
                           signature(has_workspace()), prefix_, choice_of_group() + body_.code.statements,
                           has_workspace() ? with_malloc() : ""));
  }

 private:
  bool has_workspace() const { return !body_.code.workspace.empty(); }

  std::string row_parameter() const {
    return graph_.takes_array() ? fmt::format("const float x[{}]", graph::count_of(graph_.inputs[0].value.shape()))
                                : fmt::format("const {}_input* input", prefix_);
  }

  /// A function that gives a row's place among the groups' tables, or -1.
  void write_routing(detail::AtomicFile& file) const {
    const PredictionGraph routing = PredictionGraph::routing(model_, has_helper);
    const FunctionBody body =
        body_of(routing, inputs_.after(graph_.takes_array() ? "" : "input->"), {"group"}, prefix_ + "_group");
    for (const FunctionBody::Table& table : body.tables) write_table(routing, table.name, table.values, file);
    file.write(fmt::format("{}\nstatic inline long long {}_group({}) {{\n  long long group;\n{}  return group;\n}}\n\n",
                           body.helpers, prefix_, row_parameter(), body.code.statements));
  }

  std::string choice_of_group() const {
    if (model_.groups.empty()) return "";
    std::string lines = fmt::format("  const long long group = {}_group({});\n  if (group < 0) {{\n", prefix_,
                                    graph_.takes_array() ? "x" : "input");
    for (size_t i = 0; const Port& port : graph_.outputs) {
      const Type type = port.value.type();
      const std::string blank = type == Type::text ? literal("") : literal(blank_number(type), type);
      const std::string& field = outputs_.names[i++];
      lines += port.is_list ? fmt::format("    for (int i = 0; i < {}; ++i) output.{}[i] = {};\n", width_of(port.value),
                                          field, blank)
                            : fmt::format("    output.{} = {};\n", field, blank);
    }
    return lines + "    return output;\n  }\n";
  }

  std::string signature(bool takes_workspace) const {
    const std::string row = row_parameter();
    return takes_workspace
               ? fmt::format("static inline {0}_output {0}_predict_in({1}, {0}_workspace* work)", prefix_, row)
               : fmt::format("static inline {0}_output {0}_predict({1})", prefix_, row);
  }

  std::string prototypes() const {
    if (!has_workspace()) return signature(false) + ";\n";
    return fmt::format(
        "{1};\n\n// Its contents do not matter.\ntypedef struct {0}_workspace {{\n{2}}} {0}_workspace;\n\n{3};\n",
        prefix_, signature(false), body_.code.workspace, signature(true));
  }

  std::string with_malloc() const {
    return fmt::format(R"(
{1} {{
  {0}_workspace* const work = ({0}_workspace*)malloc(sizeof({0}_workspace));
  if (!work) abort();
  const {0}_output output = {0}_predict_in({2}, work);
  free(work);
  return output;
}}
)",
                       prefix_, signature(false), graph_.takes_array() ? "x" : "input");
  }

  std::string memory_note() const {
    const std::string size = format_bytes(static_cast<double>(body_.code.bytes));
    if (!has_workspace()) return fmt::format("and allocates nothing\n// but about {} of stack.", size);
    return fmt::format(
        "between calls.\n// Each takes {1} from malloc, and aborts without. {0}_predict_in works in your memory "
        "instead.\n//",
        prefix_, size);
  }

  std::string example_row() const {
    const Port& first = graph_.inputs.front();
    if (graph_.takes_array())
      return fmt::format("float x[{}] = {{0}};  // {}", graph::count_of(first.value.shape()), first.meaning);
    std::string lines = prefix_ + "_input input;";
    size_t field = 0;
    for (const FeatureColumn& column : model_.features.columns) {
      if (field == graph_.inputs.size() || column.name != graph_.inputs[field].name) continue;
      lines +=
          fmt::format("\n//     input.{} = {};", inputs_.names[field++],
                      column.categories.empty() ? fmt::format("{:g}", column.mean) : literal(column.categories[0]));
    }
    return lines;
  }

  std::string usage() const {
    const Port& prediction = graph_.outputs.front();
    return fmt::format(
        "// Predicts {targets} with {networks}, as `manyfit predict` does. Written by `manyfit export`.\n"
        "//\n"
        "//     {row}\n"
        "//     {prefix}_output output = {prefix}_predict({argument});\n"
        "//     {type} prediction = output.{field}{element};\n"
        "//\n"
        "// It is C99 and C++11; link C with -lm. Threads may call it at once: it keeps no state {memory}"
        " A missing text may be NULL. A missing number is NaN, which -ffast-math would "
        "hide.\n\n",
        fmt::arg("targets", comment(list_excerpts(model_.features.target_names(), 3))),
        fmt::arg("networks", counted(std::ranges::count_if(model_.members, &MemberState::share), "neural network")),
        fmt::arg("row", example_row()), fmt::arg("prefix", prefix_),
        fmt::arg("argument", graph_.takes_array() ? "x" : "&input"),
        fmt::arg("type", type_name(prediction.value.type())), fmt::arg("field", outputs_.names.front()),
        fmt::arg("element", prediction.is_list ? "[0]" : ""), fmt::arg("memory", memory_note()));
  }

  /// Unlike for unlike models, so that including two of one name is an error, and never gives the wrong one.
  std::string guard(const std::string& declarations) const {
    uint32_t checksum = 0;
    const auto add = [&](const auto& values) { checksum = extend_crc(checksum, values.data(), values.size()); };
    add(prefix_ + declarations + body_.code.statements);
    for (const MemberState& member : model_.members) add(member.weights);
    return fmt::format("MANYFIT_MODEL_{:08X}_H", checksum);
  }

  std::string classes() const {
    std::vector<std::string> all;
    for (size_t target = 0; target < model_.features.targets.size(); ++target)
      std::ranges::copy(model_.features.classes(target), std::back_inserter(all));
    if (all.empty()) return "";
    return fmt::format(
        "// The class of each probability, target after target.\n"
        "static const char* const {}_classes[{}] = {{{}}};\n\n",
        prefix_, all.size(), wrapped(all.size(), [&](size_t i) { return literal(all[i]); }));
  }

  static void write_table(const PredictionGraph& graph, const std::string& name, const Tensor& table,
                          detail::AtomicFile& file) {
    const auto size = static_cast<size_t>(graph::count_of(table.shape()));
    if (table.type() == Type::text) {
      const auto text = [&](size_t i) { return literal(PredictionGraph::texts_of(table)[i]); };
      return file.write(fmt::format("static const char* const {}[{}] = {{{}}};\n", name, size, wrapped(size, text)));
    }
    const auto row = [&](Owner owner) {
      return wrapped(
          size, [&, numbers = graph.numbers_of(table, owner)](size_t i) { return literal(numbers[i], table.type()); });
    };
    const size_t groups = graph.groups_of(table);
    const size_t members = graph.members_of(table);
    const auto axis = [](size_t count) { return count > 0 ? fmt::format("[{}]", count) : ""; };
    file.write(fmt::format("static const {} {}{}{}[{}] = {}", type_name(table.type()), name, axis(groups),
                           axis(members), size, groups > 0 ? "{\n" : ""));
    for (size_t group = 0; group < std::max<size_t>(groups, 1); ++group) {
      file.write(members > 0 ? "{\n" : "{" + row({group}));
      for (size_t member = 0; member < members; ++member) file.write("  {" + row({group, member}) + "},\n");
      file.write(groups > 0 ? "},\n" : "");
    }
    file.write("};\n");
  }

  const Model& model_;
  std::string prefix_;
  PredictionGraph graph_;
  Fields inputs_;
  Fields outputs_;
  FunctionBody body_;
};

}  // namespace
}  // namespace portable::c

void write_c_header(const Export& what, detail::AtomicFile& file) { portable::c::Header(what).write(file); }

}  // namespace manyfit
