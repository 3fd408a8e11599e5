// A program in the making: its buffers, which have no addresses yet, and its instructions by stage.
#pragma once

#include <array>

#include "lib/program/lowering/stages.hpp"
#include "lib/program/lowering/view.hpp"
#include "lib/program/program.hpp"

namespace manyfit::graph {

constexpr int64_t whole_lines(int64_t size) { return (size + program::kLine - 1) / program::kLine * program::kLine; }

/// How tensors with rows are laid out.
enum class Layout : uint8_t {
  plain,       ///< flat, for the stacked engines
  lanes,       ///< with the rows in the vector lanes
  single_rows  ///< flat, one row at a time, with a row's own axes in the lanes
};

struct Allocation {
  program::Space space;
  int64_t size = 0;  ///< for each row, if it has rows
  bool has_rows = false;
};

class InstructionList {
 public:
  /// The first buffers stand for the spaces that are not planned.
  static constexpr int kFactsBuffer = 0;
  static constexpr int kWeightsBuffer = 1;
  static constexpr int kGradientBuffer = 2;
  static constexpr int kConstantsBuffer = 3;
  static constexpr int kFixedBuffers = 4;

  /// `rows` matters only to tensors with two axes of rows.
  InstructionList(Program& program, Layout layout, int64_t rows);

  Layout layout() const { return layout_; }

  /// Whether loops of this shape run with their rows in the lanes.
  bool runs_in_lanes(const Shape& loops) const { return layout_ == Layout::lanes && row_axes(loops) == 1; }
  bool is_in_lanes(const View& view) const { return buffers_[view.buffer].space == program::Space::lanes; }

  Strides usual_strides(const Shape& shape) const { return dense_strides(shape, rows_); }

  View allocate(const Shape& shape, bool in_lanes);
  View allocate(const Shape& shape) { return allocate(shape, runs_in_lanes(shape)); }
  View constant(const std::vector<double>& numbers, const Shape& shape);
  /// A copy of a constant with that axis innermost, and each run along it on cache lines of its own.
  View constant_along(int64_t axis, const Shape& shape, const View& from);

  /// `views` are the results and then the operands, each with a stride for each loop.
  void add(Stage stage, program::Instruction instruction, const Shape& loops, std::vector<View> views);
  void copy(Stage stage, const Shape& shape, const View& from, const View& to);
  void add_to(Stage stage, const Shape& shape, const View& term, const View& sum);
  void clear(Stage stage, const Shape& shape, const View& view) { copy(stage, shape, constant({0}, {}), view); }
  /// The same values in a buffer of their own, with dense strides. Those that are broadcast stay so, unless `fills`.
  View copied(Stage stage, const Shape& shape, const View& from, bool in_lanes, bool fills = true);
  /// The view itself if it is all of a buffer, as an allocation of that shape would be, and otherwise a copy.
  View whole(Stage stage, const Shape& shape, const View& view);

  /// Moves the instructions into the program, and returns the buffers that their operands name.
  const std::vector<Allocation>& finish();

 private:
  Program& program_;
  Layout layout_;
  int64_t rows_;
  std::vector<Allocation> buffers_;
  std::array<std::vector<program::Instruction>, 3> stretches_;
};

}  // namespace manyfit::graph
