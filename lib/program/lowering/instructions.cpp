#include "lib/program/lowering/instructions.hpp"

#include <algorithm>
#include <numeric>

#include "lib/core/fail.hpp"

namespace manyfit::graph {
namespace {

using program::Instruction;
using program::Kernel;
using program::kLine;
using program::Operand;
using program::Space;

static_assert(program::kChunkRows == kRows);

/// Orders the loops as the memory lies, with the rows first, and makes one loop of those that can be.
void arrange_loops(const Shape& loops, const std::vector<View>& views, Instruction& instruction, Operand* operands) {
  Integers order;
  for (int64_t axis = 0; axis < std::ssize(loops); ++axis) {
    if (loops[axis] != 1) order.push_back(axis);
  }
  // A sum follows its terms, whose every loop moves.
  const auto still_loops = [](const View& view) { return std::ranges::count(view.strides, 0); };
  const View& leader =
      instruction.kernel == Kernel::map
          ? *std::ranges::min_element(views, {}, still_loops)
          : views[instruction.kernel == Kernel::reduce || instruction.kernel == Kernel::scatter ? 1 : 0];
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t axis) { return loops[axis] == kRows ? INT64_MAX : leader.strides[axis]; });

  int& rank = instruction.rank;
  for (const int64_t axis : order) {
    bool joins = rank > 0 && instruction.extents[rank - 1] != kRows;
    for (size_t i = 0; joins && i < views.size(); ++i)
      joins = operands[i].strides[rank - 1] == views[i].strides[axis] * loops[axis];
    if (!joins) instruction.extents[rank++] = 1;
    instruction.extents[rank - 1] *= loops[axis];
    for (size_t i = 0; i < views.size(); ++i) operands[i].strides[rank - 1] = views[i].strides[axis];
  }
}

/// Picks the three loops that make a matrix product. The rows are the longest, unless they are in the lanes, and so is
/// a loop that lets whole vectors be stored.
void find_matrices(Instruction& product, const Operand* operands, bool in_lanes, bool for_vectors) {
  const auto length = [&](int axis) -> int64_t {
    if (axis < 0) return 0;
    const int64_t extent = product.extents[axis];
    const bool fills_vectors =
        for_vectors && operands[0].space != Space::lanes && operands[0].strides[axis] == 1 && extent >= kLine / 2;
    return extent == kRows || fills_vectors ? INT64_MAX : extent;
  };
  for (int axis = in_lanes ? 1 : 0; axis < product.rank; ++axis) {
    const auto varies = [&](int operand) { return operands[operand].strides[axis] != 0; };
    if (varies(0) && varies(1) == varies(2)) continue;
    int& chosen = !varies(0) ? product.k : varies(1) ? product.m : product.n;
    if (length(axis) > length(chosen)) chosen = axis;
  }
}

}  // namespace

InstructionList::InstructionList(Program& program, Layout layout, int64_t rows)
    : program_(program),
      layout_(layout),
      rows_(rows),
      buffers_{{Space::workspace}, {Space::weights}, {Space::gradient}, {Space::constants}} {}

View InstructionList::allocate(const Shape& shape, bool in_lanes) {
  const bool pairs_rows = row_axes(shape) > 1;
  if (count_of(shape) > kMaxComputedTensor / (pairs_rows ? rows_ : 1)) {
    refuse("A graph may compute 2^30 values for a row in one operation, and {} has more{}.", to_text(shape),
           pairs_rows ? " in a batch of this size" : "");
  }
  buffers_.push_back({in_lanes ? Space::lanes : Space::workspace, count_of(shape) * (pairs_rows ? rows_ : 1),
                      row_axes(shape) > 0 && layout_ != Layout::single_rows});
  return {static_cast<int>(buffers_.size() - 1), 0, dense_strides(shape, rows_)};
}

View InstructionList::constant(const std::vector<double>& numbers, const Shape& shape) {
  // A vector that straddles two cache lines costs two loads.
  if (std::ssize(numbers) >= kLine) program_.constants.resize(whole_lines(std::ssize(program_.constants)));
  const View view{kConstantsBuffer, std::ssize(program_.constants), dense_strides(shape)};
  program_.constants.insert(program_.constants.end(), numbers.begin(), numbers.end());
  return view;
}

View InstructionList::constant_along(int64_t axis, const Shape& shape, const View& from) {
  Shape padded = shape;
  padded[axis] = whole_lines(shape[axis]);
  Strides hints = from.strides;
  hints[axis] = -1;
  View made = constant(std::vector<double>(count_of(padded)), padded);
  made.strides = dense_like(padded, hints);
  Instruction all{.kernel = Kernel::map, .rank = static_cast<int>(shape.size())};
  std::ranges::copy(shape, all.extents);
  const program::Loops loops(all, 1);
  for (program::Position at(loops); at; ++at) {
    program_.constants[made.start + at.offset(made.strides.data())] =
        program_.constants[from.start + at.offset(from.strides.data())];
  }
  return made;
}

void InstructionList::add(Stage stage, Instruction instruction, const Shape& loops, std::vector<View> views) {
  const bool in_lanes = runs_in_lanes(loops);
  for (View& view : views) {
    if (!in_lanes && is_in_lanes(view)) view = copied(stage, loops, view, false, false);
  }
  instruction.accumulates = stage == Stage::total;
  instruction.operands = static_cast<int>(views.size());
  instruction.first_operand = static_cast<int>(program_.operands.size());
  for (const View& view : views) {
    const Allocation& buffer = buffers_[view.buffer];
    const int name = view.buffer < kFixedBuffers ? -1 : view.buffer - kFixedBuffers;
    program_.operands.push_back(is_in_lanes(view) ? Operand{buffer.space, name, 0, view.start, buffer.size}
                                                  : Operand{buffer.space, name, view.start});
  }
  Operand* operands = &program_.operands[instruction.first_operand];
  // A lone row is no loop, but to the kernels that ask which row it is.
  Shape own = loops;
  const bool asks = instruction.kernel <= Kernel::random && instruction.kernel != Kernel::report;
  if (layout_ == Layout::single_rows && !asks) std::ranges::replace(own, kRows, 1);
  arrange_loops(own, views, instruction, operands);
  if (instruction.kernel == Kernel::product) find_matrices(instruction, operands, in_lanes, layout_ != Layout::plain);
  stretches_[stage == Stage::before ? 0 : stage == Stage::after ? 2 : 1].push_back(instruction);
}

void InstructionList::copy(Stage stage, const Shape& shape, const View& from, const View& to) {
  const auto first_step = static_cast<int>(program_.steps.size());
  program_.steps.push_back({Function::copy, 0, {1, 1, 1}});
  add(stage, {.kernel = Kernel::map, .steps = 1, .first_step = first_step}, shape, {to, from});
}

void InstructionList::add_to(Stage stage, const Shape& shape, const View& term, const View& sum) {
  const auto first_step = static_cast<int>(program_.steps.size());
  program_.steps.push_back({Function::add, 0, {1, 2, 2}});
  add(stage, {.kernel = Kernel::map, .steps = 1, .first_step = first_step}, shape, {sum, sum, term});
}

View InstructionList::copied(Stage stage, const Shape& shape, const View& from, bool in_lanes, bool fills) {
  Shape own = shape;
  for (size_t axis = 0; !fills && axis < own.size(); ++axis) {
    if (from.strides[axis] == 0 && !(in_lanes && own[axis] == kRows)) own[axis] = 1;
  }
  const View to = allocate(own, in_lanes);
  copy(stage, own, from, to);
  return to;
}

View InstructionList::whole(Stage stage, const Shape& shape, const View& view) {
  const Allocation& buffer = buffers_[view.buffer];
  const bool is_whole = view.start == 0 && view.strides == dense_strides(shape, rows_) &&
                        view.buffer >= kFixedBuffers && buffer.has_rows == (layout_ != Layout::single_rows) &&
                        buffer.size == count_of(shape) && is_in_lanes(view) == runs_in_lanes(shape);
  return is_whole ? view : copied(stage, shape, view, runs_in_lanes(shape));
}

const std::vector<Allocation>& InstructionList::finish() {
  program_.chunk_begin = stretches_[0].size();
  program_.chunk_end = program_.chunk_begin + stretches_[1].size();
  program_.instructions.reserve(program_.chunk_end + stretches_[2].size());
  for (const auto& stretch : stretches_)
    program_.instructions.insert(program_.instructions.end(), stretch.begin(), stretch.end());
  program_.operands.shrink_to_fit();
  if (!program_.constants.empty()) program_.constants.resize(program_.constants.size() + kLine);
  program_.float_constants.assign(program_.constants.begin(), program_.constants.end());
  buffers_.erase(buffers_.begin(), buffers_.begin() + kFixedBuffers);
  return buffers_;
}

}  // namespace manyfit::graph
