// Small models of every kind, each with awkward new rows and what `predict` says of them. Every format is held to
// these.
#pragma once

#include <string>
#include <vector>

#include <manyfit/export.hpp>

namespace manyfit::test {

/// An input or an output, [rows, width]: numbers or texts.
struct Cells {
  std::string name;
  size_t width = 1;
  std::vector<double> numbers{};
  std::vector<std::string> texts{};
  double tolerance = 0;  ///< beside a relative one
};

struct Exhibit {
  static constexpr double kRelativeTolerance = 1e-4;

  std::string name;
  Ensemble model;
  ExportOptions options;
  size_t rows;
  bool is_array;
  std::vector<Cells> inputs;
  std::vector<Cells> outputs;
};

std::vector<Exhibit> gallery();

}  // namespace manyfit::test
