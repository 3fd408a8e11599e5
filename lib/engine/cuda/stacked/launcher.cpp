#include "lib/engine/cuda/stacked/launcher.hpp"

#include <algorithm>
#include <climits>
#include <optional>

#include "lib/engine/cuda/stacked/batch_kernels.hpp"
#include "lib/engine/cuda/stacked/tensor_kernels.hpp"

namespace manyfit::cuda {
namespace {

using program::Instruction;
using program::Kernel;
using program::Port;

/// Two of a product's loops. -1 stands for one of a single turn.
struct Sides {
  int down;
  int across;
};

/// The operand as cuBLAS takes one, if either of its strides is 1.
std::optional<Factor> factor_of(const Tensors& operand, const program::Loops& loops, Sides sides) {
  const auto extent = [&](int axis) { return axis < 0 ? 1 : loops.extents[axis]; };
  for (const bool transposed : {false, true}) {
    const int outer = transposed ? sides.across : sides.down;
    const int inner = transposed ? sides.down : sides.across;
    const int64_t stride = extent(outer) == 1 ? extent(inner) : operand.strides[outer];
    if ((extent(inner) == 1 || operand.strides[inner] == 1) && stride >= extent(inner) && stride <= INT_MAX)
      return Factor{{operand.first, static_cast<int>(stride), operand.task_stride}, transposed};
  }
  return std::nullopt;
}

}  // namespace

void Launcher::enqueue(std::span<const Instruction> instructions) const {
  for (const Instruction& instruction : instructions) {
    switch (instruction.kernel) {
      case Kernel::load:
      case Kernel::store: move_rows(instruction); break;
      case Kernel::report:
        report_losses({nest_of(instruction), operand(instruction, 0), instruction.column}, stream);
        break;
      case Kernel::arange:
      case Kernel::random:
        fill_by_place(
            {nest_of(instruction), operand(instruction, 0), instruction.kernel == Kernel::random, instruction.stream},
            stream);
        break;
      case Kernel::reduce:
      case Kernel::product: enqueue_contraction(instruction); break;
      case Kernel::gather:
      case Kernel::scatter: enqueue_indexing(instruction); break;
      default: enqueue_map(instruction);
    }
  }
}

void Launcher::add_gradient_to(Vectors total) const {
  if (program.gradients == 0) return;
  const Vectors own = spaces[static_cast<size_t>(program::Space::gradient)];
  const Instruction add{.kernel = Kernel::map, .rank = 1, .extents = {static_cast<int64_t>(program.gradients)}};
  const Tensors sum{total.data, total.stride, {1}};
  map_elements({nest_of(add), 1, 3, 1, {sum, sum, {own.data, own.stride, {1}}}, {{Function::add, 0, {1, 2, 2}}}},
               stream);
}

Nest Launcher::nest_of(const Instruction& instruction) const {
  const auto row_loops = std::count(instruction.extents, instruction.extents + instruction.rank, program::kChunkRows);
  return {pass, spaces[0], {instruction, pass.rows}, static_cast<int>(row_loops)};
}

Tensors Launcher::operand(const Instruction& instruction, int index) const {
  const program::Operand& own = program.operands[instruction.first_operand + index];
  const Vectors space = spaces[static_cast<size_t>(own.space)];
  Tensors made{space.data + own.offset, space.stride};
  std::ranges::copy(own.strides, made.strides);
  return made;
}

void Launcher::enqueue_map(const Instruction& instruction) const {
  Mapping mapping{nest_of(instruction), instruction.results, instruction.operands, instruction.steps};
  for (int i = 0; i < instruction.operands; ++i) mapping.tensors[i] = operand(instruction, i);
  std::copy_n(&program.steps[instruction.first_step], instruction.steps, mapping.step);
  map_elements(mapping, stream);
}

void Launcher::move_rows(const Instruction& instruction) const {
  const Tensors own = operand(instruction, 0);
  const auto width = static_cast<int>(program::Loops(instruction, 1).turns());
  const auto column = static_cast<int>(instruction.column);
  const Port port = instruction.port;
  if (batch.rows == 0)
    return load_rows({pass, data, inputs, port == Port::y, column, width, {own.first, width, own.task_stride}}, stream);

  const Matrices matrices = port == Port::x                ? batch.inputs
                            : port == Port::input_gradient ? batch.input_gradients
                                                           : batch.outputs;
  const Tensors theirs{matrices.data + column, matrices.task_stride, {matrices.row_stride, 1}};
  const bool loads = instruction.kernel == Kernel::load;
  map_elements(
      {nest_of(instruction), 1, 2, 1, {loads ? own : theirs, loads ? theirs : own}, {{Function::copy, 0, {1, 1, 1}}}},
      stream);
}

void Launcher::enqueue_contraction(const Instruction& instruction) const {
  const bool multiplies = instruction.kernel == Kernel::product;
  if (multiplies && enqueue_matrix_product(instruction)) return;
  Nest nest = nest_of(instruction);
  const Tensors result = operand(instruction, 0);
  const program::Loops reduced = nest.take_reduced(result);
  contract({nest, reduced, result, operand(instruction, 1), multiplies ? operand(instruction, 2) : Tensors(),
            !multiplies && instruction.function == Function::maximum, instruction.adds_to_result(pass.first_row > 0)},
           stream);
}

void Launcher::enqueue_indexing(const Instruction& instruction) const {
  const bool gathers = instruction.kernel == Kernel::gather;
  Nest nest = nest_of(instruction);
  const Tensors table = operand(instruction, gathers ? 1 : 0);
  const program::Loops reduced = gathers ? nest.loops : nest.take_reduced(table);
  (gathers ? gather_entries : scatter_entries)({nest, reduced, table, operand(instruction, gathers ? 0 : 1),
                                                operand(instruction, 2), instruction.entries, instruction.entry_stride},
                                               stream);
}

/// False if it is not one matrix product for each member.
bool Launcher::enqueue_matrix_product(const Instruction& instruction) const {
  program::Loops loops(instruction, pass.rows);
  Tensors y = operand(instruction, 0);
  Tensors a = operand(instruction, 1);
  Tensors b = operand(instruction, 2);
  int m = instruction.m;
  int n = instruction.n;
  int k = instruction.k;
  // With zeros past each member's own rows, the rows and the loop inside them can be one.
  for (int axis = 1; instruction.has_one_row_loop() && axis < loops.rank && loops.extents[0] > 1; ++axis) {
    const auto follows = [&](const Tensors* each) {
      return each->strides[0] == each->strides[axis] * loops.extents[axis];
    };
    if (!std::ranges::all_of(std::array{&y, &a, &b}, follows)) continue;
    loops.extents[axis] *= loops.take(0);
    for (int* side : {&m, &n, &k}) *side = *side == 0 ? axis : *side;
  }

  std::optional<Factor> result = factor_of(y, loops, {m, n});
  if (result && result->transposed) {
    std::swap(a, b);
    std::swap(m, n);
  }
  const std::optional<Factor> left = factor_of(a, loops, {m, k});
  const std::optional<Factor> right = factor_of(b, loops, {k, n});
  const std::array sizes{loops.take(m), loops.take(n), loops.take(k)};
  if (!result || !left || !right || loops.turns() > 1 || std::ranges::max(sizes) > INT_MAX) return false;
  products.enqueue({result->matrices, *left, *right, static_cast<int>(sizes[0]), static_cast<int>(sizes[1]),
                    static_cast<int>(sizes[2]), instruction.adds_to_result(pass.first_row > 0)},
                   pass.count);
  return true;
}

}  // namespace manyfit::cuda
