// Compiled once for each instruction set, with MANYFIT_ISA as its name.
#include "lib/engine/cpu/fused/tensors/tensor_kernels.hpp"

#include "lib/engine/cpu/fused/tensors/indexing.hpp"
#include "lib/engine/cpu/fused/tensors/lanewise_product.hpp"
#include "lib/engine/cpu/fused/tensors/map.hpp"
#include "lib/engine/cpu/fused/tensors/product.hpp"
#include "lib/engine/cpu/fused/tensors/reduce.hpp"
#include "lib/engine/cpu/fused/tensors/shared_product.hpp"
#include "lib/engine/cpu/fused/tensors/transposed_copy.hpp"

namespace manyfit::cpu::MANYFIT_ISA {
namespace {

/// Fills a whole buffer with a function of each element's place in the batch.
MANYFIT_INLINE void fill_by_place(const Frame& frame, const Instruction& instruction, auto value_at) {
  const program::Operand& result = frame.operand(instruction, 0);
  if (result.space != program::Space::lanes) {
    float* values = frame.spaces[0] + result.offset;
    const auto count = static_cast<uint32_t>(Loops(instruction, 1).turns());
    const uint32_t first = instruction.has_one_row_loop() ? frame.places[0] * count : 0;  // of a single row
    for (uint32_t place = 0; place < count; ++place) values[place] = value_at(first + place);
    return;
  }
  const auto lines = static_cast<uint32_t>(result.lines);
  for (int lane = 0; lane < frame.rows; lane += kLanes) {
    const uint32_t* rows = frame.places + lane;
    const Strided<Vec> column = frame.buffer(instruction, 0).rows(lane);
    for (uint32_t line = 0; line < lines; ++line) {
      float values[kLanes];
#pragma GCC unroll 1  // leaves the loop to the vectoriser
      for (uint32_t i = 0; i < kLanes; ++i) values[i] = value_at(rows[i] * lines + line);
      column[static_cast<int>(line)] = Vec::load(values);
    }
  }
}

[[gnu::noinline]] void multiply(const Frame& frame, const Instruction& instruction) {
  const auto is_in_lanes = [&](int index) { return frame.operand(instruction, index).space == program::Space::lanes; };
  if (!is_in_lanes(0)) return Product(frame, instruction).run();
  is_in_lanes(1) ? LanewiseProduct(frame, instruction).run() : SharedProduct(frame, instruction).run();
}

}  // namespace

void run_tensor_kernel(const Frame& frame, const Instruction& instruction) {
  using program::Kernel;
  switch (instruction.kernel) {
    case Kernel::arange:
      return fill_by_place(frame, instruction, [](uint32_t place) { return static_cast<float>(place); });
    case Kernel::random: {
      const StepDraws draws(frame.member.random, frame.member.step, instruction.stream);
      return fill_by_place(frame, instruction, [draws](uint32_t place) { return draws.uniform(place); });
    }
    case Kernel::reduce:
      return instruction.function == Function::add ? sum(frame, instruction)
                                                   : reduce<functions::Maximum>(frame, instruction, -__builtin_inff());
    case Kernel::product: return multiply(frame, instruction);
    case Kernel::gather: return gather_entries(frame, instruction);
    case Kernel::scatter: return scatter_entries(frame, instruction);
    default:
      const bool only_copies =
          instruction.steps == 1 && frame.code.steps[instruction.first_step].function == Function::copy;
      if (!only_copies || !copies_transposed(frame, instruction)) Map(frame, instruction).run();
  }
}

double sum_of_all(const Frame& frame, const Instruction& instruction) {
  const Nest nest(frame, instruction);
  const Access x = nest.access(0);
  double sum = 0;
  for (Position at(nest.loops); at; ++at) {
    for (int lane = 0; lane < nest.lanes_of(at[nest.axis]); ++lane) sum += x.at(at)[lane * x.lane_stride];
  }
  return sum;
}

}  // namespace manyfit::cpu::MANYFIT_ISA
