// A Jupyter notebook for one model. Users' text goes only into Python's strings, never into Markdown, where no escape
// holds in every viewer.
#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ensemble/export/formats.hpp"
#include "ensemble/export/pages/command.hpp"
#include "ensemble/export/pages/notebook_cells.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/cells/printable.hpp"

namespace manyfit::pages {
namespace {

namespace fs = std::filesystem;

/// For between double quotes, in Python or in JSON. Python's paths spell a stray byte as a lone surrogate.
std::string escaped(std::string_view text) {
  std::string inside;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (first == '\n') {
      inside += R"(\n)";
    } else if (length == 0) {
      inside += fmt::format(R"(\u{:04x})", first < 0x80 ? first : 0xDC00 + first);
    } else {
      inside.append(first == '"' || first == '\\' ? 1 : 0, '\\').append(text.substr(0, length));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return inside;
}

/// Cells in nbformat 4.5.
class Notebook {
 public:
  void text(std::string_view markdown) { add("markdown", "", markdown); }
  void code(std::string_view python) { add("code", R"("execution_count": null, "outputs": [], )", python); }

  std::string json() const {
    return fmt::format(R"({{"nbformat": 4, "nbformat_minor": 5,
 "metadata": {{"kernelspec": {{"name": "python3", "display_name": "Python 3", "language": "python"}}}},
 "cells": [
{}
 ]}}
)",
                       fmt::join(cells_, ",\n"));
  }

 private:
  void add(std::string_view type, std::string_view fields, std::string_view source) {
    std::vector<std::string> lines;
    while (!source.empty()) {
      const std::string_view line = source.substr(0, std::min(source.find('\n'), source.size() - 1) + 1);
      lines.push_back(fmt::format("\n   \"{}\"", escaped(line)));
      source.remove_prefix(line.size());
    }
    cells_.push_back(fmt::format(R"(  {{"id": "cell-{}", "cell_type": "{}", "metadata": {{}}, {}"source": [{}]}})",
                                 cells_.size(), type, fields, fmt::join(lines, ",")));
  }

  std::vector<std::string> cells_;
};

/// A notebook runs in its own folder. An absolute path to somewhere else stays one.
fs::path seen_from(const fs::path& notebook, const fs::path& file) {
  std::error_code failed;
  const fs::path folder = fs::absolute(notebook).parent_path();
  const fs::path relative = fs::relative(fs::absolute(file).parent_path(), folder, failed) / file.filename();
  return failed || (file.is_absolute() && *relative.begin() == "..") ? file : relative.lexically_normal();
}

/// The model knows its table's name only as seen from where it was trained: most likely here, or in the model's folder.
fs::path table_of(const Export& what) {
  const std::vector<std::string> files = data_files_of(what.model);
  if (files.empty() || files.front() == "-") return kUnsavedTable;
  for (const fs::path& guess : {fs::path(files.front()), what.options.model_file.parent_path() / files.front()}) {
    if (std::error_code absent; fs::exists(guess, absent)) return seen_from(what.path, guess);
  }
  return files.front();
}

/// Python joins continued lines as the shell does, so the cell can be read as the command.
std::string command_cell(const Reproduction& reproduction) {
  std::string cell = "COMMAND = \"\"\"\\\n";
  for (std::string_view line : reproduction.lines) {
    const size_t own = line.size() - (line.ends_with('\\') ? 1 : 0);
    cell.append(escaped(line.substr(0, own))).append(line.substr(own)).append("\n");
  }
  return cell + "\"\"\"\nprint(COMMAND)";
}

void add_uncertainty(const Model& model, Notebook& notebook) {
  notebook.text("## Uncertainty");
  if (model.diagnostics) {
    notebook.text(
        "How often the model's probabilities, intervals or quantiles came true. On the diagonal it is calibrated.");
    notebook.code(cells::kCalibration);
  }
  const bool regression = model.features.task == Task::regression;
  notebook.text(
      fmt::format("{} New rows say more than those that it was trained on: `predict_details` takes a file, a data "
                  "frame or an array.",
                  regression ? "Each prediction for `DATA`, with two standard deviations to either side."
                             : "For each row of `DATA`, how unsure the model is, and how much of that is disagreement "
                               "between its members."));
  notebook.code(cells::kPredict);
  notebook.code(regression ? cells::kSpread : cells::kEntropy);
}

Notebook notebook_of(const Export& what) {
  const Model& model = what.model;
  Notebook notebook;
  notebook.text(
      fmt::format("# A manyfit ensemble\n\nFor {}, trained on {}. This notebook needs the Python packages `manyfit` "
                  "and `matplotlib`.",
                  name_of(model.features.task), in_words(model.features.rows, "row")));
  notebook.code(cells::kImports);
  notebook.code(fmt::format("MODEL = Path(\"{}\")\nDATA = Path(\"{}\")\n\n{}",
                            escaped(seen_from(what.path, what.options.model_file).string()),
                            escaped(table_of(what).string()), cells::kLoad));
  if (!model.evaluations.empty()) {
    notebook.text("## Scores");
    notebook.code(cells::kScores);
  }
  if (!model.leaderboard.trials.empty()) {
    notebook.text("## The best trials");
    notebook.code(cells::kLeaderboard);
  }
  if (std::ranges::any_of(model.members,
                          [](const MemberState& member) { return member.share > 0 && member.curve.size() > 0; })) {
    notebook.text("## Learning curves\n\nThe median of the members that predict, in a band that holds the middle 80%.");
    notebook.code(cells::kCurves);
  }
  add_uncertainty(model, notebook);
  const Reproduction reproduction = reproduction_of(model);
  notebook.text("## To make it again\n\nThis prints a command for the shell. " + reproduction.remarks);
  notebook.code(command_cell(reproduction));
  return notebook;
}

}  // namespace
}  // namespace manyfit::pages

namespace manyfit {

void write_notebook(const Export& what, detail::AtomicFile& file) {
  if (what.options.model_file.empty())
    refuse("A notebook loads its model from a file. Save the model first, and give that file as ⟦model_file⟧.");
  file.write(pages::notebook_of(what).json());
}

}  // namespace manyfit
