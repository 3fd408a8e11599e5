#include "lib/engine/cpu/fused/generated/nest.hpp"

#include <algorithm>
#include <bit>

#include "lib/core/vectors.hpp"
#include "lib/engine/cpu/fused/kernels.hpp"

namespace manyfit::cpu::generated {
namespace {

using program::Instruction;
using program::Kernel;
using program::Space;

/// In floats. An address has 32 bits for its distance from a pointer, in bytes.
constexpr int64_t kFarthest = 1 << 27;

class CallMaker {
 public:
  CallMaker(const Program& program, const Instruction& instruction, int rows, int lanes)
      : program_(program),
        instruction_(instruction),
        operands_(program.operands.begin() + instruction.first_operand,
                  program.operands.begin() + instruction.first_operand + instruction.operands),
        loops_(instruction, (rows + lanes - 1) / lanes * lanes),
        lanes_(lanes),
        call_{{.kernel = instruction.kernel,
               .results = instruction.results,
               .adds = instruction.adds,
               .has_rows = instruction.has_one_row_loop()}} {}

  std::optional<Call> make() {
    Nest& nest = call_.nest;
    const auto row_loops = std::count(instruction_.extents, instruction_.extents + loops_.rank, program::kChunkRows);
    if (row_loops > 1 || !find_lanes() || (nest.kernel == Kernel::product && !orient_product())) return std::nullopt;
    nest.lanes = loops_.take(axis_);
    for (int axis = 0; axis < loops_.rank; ++axis) {
      if (axis != axis_) nest.loops.push_back({loops_.extents[axis]});
    }
    for (const program::Operand& operand : operands_) {
      if (!add(operand)) return std::nullopt;
    }
    for (const auto& [function, slot, x] :
         std::span(program_.steps).subspan(instruction_.first_step, instruction_.steps))
      nest.steps.push_back({function, slot, x[0], x[1], x[2]});
    return call_;
  }

 private:
  /// From one lane to the next. A single number has no lanes, and passes for a vector if it is a result.
  int64_t lane_stride(const program::Operand& operand) const {
    if (operand.space == Space::lanes) return 1;
    if (axis_ < 0) return &operand - operands_.data() < instruction_.results ? 1 : 0;
    return call_.nest.has_rows && operand.strides[axis_] != 0 ? kFarthest : operand.strides[axis_];
  }

  /// The rows, or else the loop along which the first result lies.
  bool find_lanes() {
    for (int axis = 0; axis < loops_.rank; ++axis) {
      if (call_.nest.has_rows ? axis == 0 : operands_[0].strides[axis] == 1) axis_ = axis;
    }
    if (axis_ < 0 && loops_.rank > 0) return false;
    return std::ranges::all_of(operands_, [&](const program::Operand& each) {
      return lane_stride(each) == 1 || (lane_stride(each) == 0 && &each - operands_.data() >= instruction_.results);
    });
  }

  bool orient_product() {
    if (lane_stride(operands_[left]) == 1) std::swap(operands_[left], operands_[right]);
    if (lane_stride(operands_[left]) == 1 || lane_stride(operands_[right]) == 0) return false;
    if (call_.nest.has_rows) return true;
    // A flat factor that many lines read must stay in the first-level cache, or else be packed.
    constexpr int64_t kCachedNumbers = 1 << 13;
    constexpr int64_t kFewLines = 6;
    int64_t lines = 1;
    int64_t numbers = 1;
    for (int axis = 0; axis < loops_.rank; ++axis) {
      if (operands_[right].strides[axis] == 0) lines *= loops_.extents[axis];
      if (axis == axis_ || operands_[result].strides[axis] == 0) numbers *= loops_.extents[axis];
    }
    return lines <= kFewLines || numbers <= kCachedNumbers;
  }

  bool add(const program::Operand& operand) {
    Nest& nest = call_.nest;
    const auto is_zero = [](int64_t stride) { return stride == 0; };
    if (nest.kernel == Kernel::map && operand.space == Space::constants &&
        std::ranges::all_of(operand.strides, is_zero)) {
      nest.operands.push_back(
          {.kind = Access::Kind::literal, .offset = std::bit_cast<uint32_t>(program_.float_constants[operand.offset])});
      return true;
    }
    const bool in_lanes = operand.space == Space::lanes;
    const int64_t line = in_lanes ? 2 * lanes_ : 1;
    const Start start{in_lanes ? Space::workspace : operand.space, operand.offset + operand.first_line * line};
    const int64_t panel = in_lanes ? panel_stride(operand.lines, lanes_) : 2 * lanes_ * lane_stride(operand);
    Strides strides;
    int64_t reach = panel * (nest.lanes / (2 * lanes_) + 1);
    for (int axis = 0; axis < loops_.rank; ++axis) {
      if (axis != axis_) reach += strides.emplace_back(operand.strides[axis] * line) * loops_.extents[axis];
    }
    const size_t pointer = pointer_for(start, panel, strides);
    nest.operands.push_back({lane_stride(operand) == 1 ? Access::Kind::vectors : Access::Kind::broadcast,
                             static_cast<int>(pointer), start.offset - call_.starts[pointer].offset});
    return reach < kFarthest && pointer < kMaxPointers;
  }

  /// A map's operands share one if they move alike.
  size_t pointer_for(Start start, int64_t panel, const Strides& strides) {
    Nest& nest = call_.nest;
    for (size_t pointer = 0; nest.kernel == Kernel::map && pointer < call_.starts.size(); ++pointer) {
      const Start known = call_.starts[pointer];
      const auto stride_of = [&](const Loop& loop) { return loop.strides[pointer]; };
      if (known.space == start.space && std::abs(known.offset - start.offset) < kFarthest &&
          nest.panel[pointer] == panel && collect<int64_t>(nest.loops, stride_of) == strides)
        return pointer;
    }
    call_.starts.push_back(start);
    nest.panel.push_back(panel);
    for (size_t i = 0; i < strides.size(); ++i) nest.loops[i].strides.push_back(strides[i]);
    return call_.starts.size() - 1;
  }

  const Program& program_;
  const Instruction& instruction_;
  std::vector<program::Operand> operands_;
  program::Loops loops_;
  int lanes_;
  int axis_ = -1;  ///< that is in the lanes
  Call call_;
};

}  // namespace

std::optional<Call> call_for(const Program& program, const Instruction& instruction, int rows, int lanes) {
  if (instruction.kernel != Kernel::map && instruction.kernel != Kernel::product) return std::nullopt;
  return CallMaker(program, instruction, rows, lanes).make();
}

}  // namespace manyfit::cpu::generated
