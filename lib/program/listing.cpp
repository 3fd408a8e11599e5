#include "lib/program/listing.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lib/core/memory.hpp"
#include "lib/graph/print.hpp"

namespace manyfit {
namespace {

using program::Instruction;
using program::Kernel;
using program::Operand;
using program::Space;

const Names kKernelNames = kNames<"load", "store", "report", "arange", "random", "map", "reduce", "product", "gather",
                                  "scatter", "layer", "layer_back", "loss">;
const Names kPortNames = kNames<"x", "y", "output_gradient", "output", "input_gradient">;

std::string function_name(Function function) {
  return std::string(graph::Node{.op = graph::Op::function, .function = function}.name());
}

class Listing {
 public:
  Listing(const Program& program, const Instruction& instruction)
      : program_(program), at_(instruction), operands_(&program.operands[instruction.first_operand]) {}

  std::string line() const {
    if (at_.kernel == Kernel::map) return fmt::format("{}: {}", loops(), steps());
    return fmt::format("{}: {}{}{}({})", loops(), slots(0, at_.results), assignment(), kernel(),
                       slots(at_.results, at_.operands));
  }

  std::string operation() const {
    switch (at_.kernel) {
      case Kernel::map: return fmt::format("{} on {}", functions(), loops());
      case Kernel::product:
      case Kernel::reduce: return fmt::format("{} {} over {}", kernel(), loops_that(true), loops_that(false));
      case Kernel::layer: return fmt::format("{}, forward", layer());
      case Kernel::layer_back: return fmt::format("{}, backward", layer());
      case Kernel::report: return "adding up the loss";
      default: return fmt::format("{} {}", kernel(), loops());
    }
  }

 private:
  std::string loops() const { return graph::to_text({at_.extents, at_.extents + at_.rank}); }
  /// Those along which the result moves, or the others.
  std::string loops_that(bool stay) const {
    graph::Shape chosen;
    for (int axis = 0; axis < at_.rank; ++axis) {
      if ((operands_[0].strides[axis] != 0) == stay) chosen.push_back(at_.extents[axis]);
    }
    return graph::to_text(chosen);
  }

  std::string layer() const {
    const LayerKernel& own = program_.layers[at_.layer];
    return fmt::format("{} {} to {}{}", name_of(own.kind), own.inputs, own.outputs,
                       own.activation == Activation::identity ? "" : " with " + name_of(own.activation));
  }

  /// A map goes by the functions that tell where in a network it is, which arithmetic does not.
  std::string functions() const {
    std::vector<std::string> names;
    bool only_copies = true;
    for (const program::Step& step : std::span(program_.steps).subspan(at_.first_step, at_.steps)) {
      only_copies &= step.function == Function::copy;
      const bool is_arithmetic = step.function >= Function::truncate ||
                                 (step.function >= Function::add && step.function <= Function::multiply);
      const std::string name = function_name(step.function);
      if (!is_arithmetic && std::ranges::count(names, name) == 0) names.push_back(name);
    }
    return only_copies ? "copy" : names.empty() ? "arithmetic" : fmt::format("{}", fmt::join(names, ", "));
  }

  /// Capitals are in lanes.
  std::string slot(int index) const {
    if (index >= at_.operands) return fmt::format("t{}", index - at_.operands);
    const Operand& operand = operands_[index];
    const auto is_zero = [](int64_t stride) { return stride == 0; };
    switch (operand.space) {
      case Space::lanes: return fmt::format("B{}", operand.buffer);
      case Space::weights: return fmt::format("weights@{}", operand.offset);
      case Space::gradient: return fmt::format("gradient@{}", program_.first_gradient + operand.offset);
      case Space::constants:
        return std::ranges::all_of(operand.strides, is_zero) && at_.kernel != Kernel::gather
                   ? fmt::format("{:g}", program_.constants[operand.offset])
                   : fmt::format("constants@{}", operand.offset);
      case Space::workspace: break;
    }
    return operand.buffer < 0 ? "$" + name_of(static_cast<graph::Fact>(operand.offset))
                              : fmt::format("b{}", operand.buffer);
  }

  std::string slots(int first, int end) const {
    std::string text;
    for (int index = first; index < end; ++index) text += (index == first ? "" : ", ") + slot(index);
    return text;
  }

  std::string_view assignment() const {
    return at_.results == 0 ? "" : at_.accumulates || at_.adds || at_.kernel == Kernel::scatter ? " += " : " = ";
  }

  std::string kernel() const {
    const std::string_view name = kKernelNames[static_cast<size_t>(at_.kernel)];
    if (at_.kernel == Kernel::reduce) return at_.function == Function::add ? "sum" : "max";
    if (at_.kernel <= Kernel::store) return fmt::format("{} {}", name, kPortNames[static_cast<size_t>(at_.port)]);
    if (at_.layer < 0) return std::string(name);
    const LayerKernel& layer = program_.layers[at_.layer];
    return fmt::format("{} {} {}{}{}", name, at_.layer, name_of(layer.kind),
                       layer.activation == Activation::identity ? "" : "+" + name_of(layer.activation),
                       layer.drops ? "+dropout" : "");
  }

  std::string steps() const {
    std::vector<std::string> all;
    for (const program::Step& step : std::span(program_.steps).subspan(at_.first_step, at_.steps)) {
      std::vector<std::string> operands;
      with_function(step.function, [&](auto formula) {
        for (int i = 0; i < formula.kOperands; ++i) operands.push_back(slot(step.operands[i]));
      });
      all.push_back(
          fmt::format("{} = {}({})", slot(step.result), function_name(step.function), fmt::join(operands, ", ")));
    }
    return fmt::format("{}", fmt::join(all, "; "));
  }

  const Program& program_;
  const Instruction& at_;
  const Operand* operands_;
};

}  // namespace

std::string line_of(const Program& program, const Instruction& instruction) {
  return Listing(program, instruction).line();
}

std::string operation_of(const Program& program, const Instruction& instruction) {
  return Listing(program, instruction).operation();
}

double multiply_adds_of(const Program& program, const Instruction& instruction, double rows) {
  if (instruction.kernel == Kernel::product) return static_cast<double>(program::Loops(instruction, 1).turns()) * rows;
  if (instruction.layer < 0 || program.layers[instruction.layer].kind != LayerKind::dense) return 0;
  const LayerKernel& layer = program.layers[instruction.layer];
  return rows * layer.inputs * layer.outputs * (instruction.passes_back ? 2 : 1);
}

std::string Program::to_text() const {
  std::string text =
      fmt::format("workspace of {} for {} rows\n", format_bytes(4.0 * static_cast<double>(workspace)), capacity);
  const auto add = [&](const std::string& heading, std::span<const Instruction> stretch) {
    if (!stretch.empty()) text += heading + ":\n";
    for (const Instruction& instruction : stretch) text += "  " + line_of(*this, instruction) + "\n";
  };
  add("before the rows", before());
  add(mixes_rows() ? "for the whole batch"
      : chunk == 1 ? "for each row"
                   : fmt::format("for each chunk of up to {} rows", chunk),
      for_each_chunk());
  add("after the rows", after());
  return text;
}

}  // namespace manyfit
