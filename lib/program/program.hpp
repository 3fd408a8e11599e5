#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "lib/core/memory.hpp"
#include "lib/program/instruction.hpp"
#include "lib/program/layer_kernel.hpp"

namespace manyfit {

/// What a program is for. The first three serve the open step and prediction.
enum class Goal : uint8_t {
  predict,
  forward,             ///< the same in training mode
  backward,            ///< from the output's gradient to the parameters'
  backward_to_inputs,  ///< and to the inputs' too
  validate,
  train
};

constexpr bool is_training(Goal goal) { return goal != Goal::predict && goal != Goal::validate; }

/// What an engine wants of a program.
struct Target {
  /// With the rows in the vector lanes, and the layer kernels, whose order a member's vector must then have. Otherwise
  /// every tensor is flat, and every composite is expanded.
  bool in_lanes = false;
  int64_t rows = 1;     ///< of the largest batch
  int64_t chunk = 256;  ///< the most to take at once, if the graph allows it
  bool drops = false;   ///< whether any member has a dropout rate
  /// If flat: whether the vectors are a device's, in which parameters may be padded to start on 16 bytes.
  bool aligned = false;
};

/// A tensor's room in the workspace, which others may have before and after it.
struct PlacedBuffer {
  int64_t offset = 0;
  int64_t size = 0;  ///< for each row, if it has rows
  bool has_rows = false;
};

/// One member's work on one batch, as a flat list of instructions over planned memory.
///
/// Unless it mixes rows, the batch goes through in chunks. Then the instructions fall into three stretches: what needs
/// no rows, what runs for each chunk, and what needs the totals over all of them.
struct Program {
  static constexpr int64_t kWholeBatch = INT64_MAX;

  std::vector<program::Instruction> instructions;
  size_t chunk_begin = 0;
  size_t chunk_end = 0;
  std::vector<program::Operand> operands;
  std::vector<program::Step> steps;
  std::vector<PlacedBuffer> buffers;  ///< by Operand::buffer
  std::vector<LayerKernel> layers;
  std::vector<double> constants;
  std::vector<float, OnCacheLine<float>> float_constants;  ///< the same

  int64_t chunk = kWholeBatch;  ///< the most rows that it takes at once
  int64_t capacity = 0;         ///< the rows that its buffers hold
  int64_t drawn_rows = 0;       ///< if it draws its own data: the rows of that, which stand in for the batch's
  size_t workspace = 0;         ///< in numbers

  /// It leaves the gradient of these parameters in Space::gradient. Those before belong to its layer kernels.
  size_t first_gradient = 0;
  size_t gradients = 0;
  /// Whether some layer kernel gets no gradient, and so hands none on.
  bool skips_layers = false;

  bool mixes_rows() const { return chunk == kWholeBatch; }
  bool has_room_for(size_t rows) const {
    return drawn_rows > 0 || std::min(static_cast<int64_t>(rows), chunk) <= capacity;
  }

  std::span<const program::Instruction> before() const { return std::span(instructions).first(chunk_begin); }
  std::span<const program::Instruction> for_each_chunk() const {
    return std::span(instructions).subspan(chunk_begin, chunk_end - chunk_begin);
  }
  std::span<const program::Instruction> after() const { return std::span(instructions).subspan(chunk_end); }

  /// For people.
  std::string to_text() const;
};

}  // namespace manyfit
