#include "lib/engine/cpu/fused/open/halves.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace manyfit::cpu {
namespace {

using program::Instruction;
using program::Kernel;
using program::Operand;
using program::Port;
using program::Space;

std::span<const Operand> operands_of(const Program& program, const Instruction& instruction) {
  return std::span(program.operands).subspan(instruction.first_operand, instruction.operands);
}

std::span<const Operand> results_of(const Program& program, const Instruction& instruction) {
  return operands_of(program, instruction).first(instruction.results);
}

bool moves(const Instruction& instruction, Port port) {
  return instruction.kernel <= Kernel::store && instruction.port == port;
}

/// Whether it writes to the member's state or gradient.
bool reaches_member(const Program& program, const Instruction& instruction) {
  return instruction.kernel == Kernel::layer_back ||
         std::ranges::any_of(results_of(program, instruction), [](const Operand& each) { return each.buffer < 0; });
}

/// Where the second half begins, or the start of the chunk if the first could not run ahead for all chunks.
size_t cut_of(const Program& program) {
  const std::span<const Instruction> all = program.for_each_chunk();
  const auto cut =
      std::ranges::find_if(all, [](const Instruction& each) { return moves(each, Port::output_gradient); });
  const auto belongs_before = [](const Instruction& each) { return moves(each, Port::x) || moves(each, Port::output); };
  const auto belongs_after = [&](const Instruction& each) {
    return each.accumulates || reaches_member(program, each) || moves(each, Port::input_gradient);
  };
  const bool is_clean = std::none_of(all.begin(), cut, belongs_after) && std::none_of(cut, all.end(), belongs_before);
  return program.chunk_begin + (is_clean ? cut - all.begin() : 0);
}

/// By buffer: those that are written before the cut and used after it.
std::map<int, KeptBuffer> crossing(const Program& program, size_t cut) {
  std::set<int> written;
  for (size_t at = program.chunk_begin; at < cut; ++at) {
    for (const Operand& result : results_of(program, program.instructions[at])) written.insert(result.buffer);
  }
  std::map<int, KeptBuffer> kept;
  for (const Instruction& instruction : std::span(program.instructions).subspan(cut)) {
    for (const Operand& operand : operands_of(program, instruction)) {
      if (!written.contains(operand.buffer)) continue;
      const PlacedBuffer& buffer = program.buffers[operand.buffer];
      kept[operand.buffer] = {buffer.offset, buffer.size, buffer.has_rows, operand.space == Space::lanes};
    }
  }
  return kept;
}

/// The instructions that `is_wanted`, and those that they need, but for any from `skip_begin` up to `skip_end`.
Excerpt excerpt_of(const Program& program, size_t skip_begin, size_t skip_end, const auto& is_wanted) {
  // The gradient's space counts as one more buffer, since a gradient by a parameter may serve that by the inputs.
  std::vector<bool> is_read(program.buffers.size() + 1);
  const auto read = [&](const Operand& operand) {
    return is_read[operand.buffer >= 0 ? operand.buffer : program.buffers.size()];
  };
  const auto is_planned = [](const Operand& each) { return each.buffer >= 0 || each.space == Space::gradient; };
  Excerpt excerpt(program.instructions.size());
  for (size_t at = program.instructions.size(); at-- > 0;) {
    const Instruction& instruction = program.instructions[at];
    const bool is_needed = std::ranges::any_of(results_of(program, instruction),
                                               [&](const Operand& each) { return is_planned(each) && read(each); });
    if ((at >= skip_begin && at < skip_end) || !(is_needed || is_wanted(instruction))) continue;
    for (const Operand& operand : operands_of(program, instruction)) {
      if (is_planned(operand)) read(operand) = true;
    }
    excerpt[at] = 1;
  }
  return excerpt;
}

Halves::WayBack way_back(const Program& program, size_t from) {
  const auto gives_by_inputs = [](const Instruction& each) { return moves(each, Port::input_gradient); };
  const auto gives_any = [&](const Instruction& each) {
    return gives_by_inputs(each) || reaches_member(program, each);
  };
  return {excerpt_of(program, program.chunk_begin, from, gives_any),
          excerpt_of(program, program.chunk_begin, from, gives_by_inputs)};
}

}  // namespace

Halves::Halves(std::shared_ptr<const Program> whole) : program(std::move(whole)) {
  const size_t cut = cut_of(*program);
  const std::map<int, KeptBuffer> buffers = crossing(*program, cut);
  for (const auto& entry : buffers) kept.push_back(entry.second);
  const size_t end = program->instructions.size();
  forward = excerpt_of(*program, kept.empty() ? end : cut, end, [&](const Instruction& each) {
    const auto is_kept = [&](const Operand& result) { return buffers.contains(result.buffer); };
    return moves(each, Port::output) || std::ranges::any_of(results_of(*program, each), is_kept);
  });
  from_tape = way_back(*program, cut);
  from_inputs = way_back(*program, program->chunk_begin);
}

}  // namespace manyfit::cpu
