// A program in words.
#pragma once

#include <string>

#include "lib/program/program.hpp"

namespace manyfit {

/// With its buffers and its steps, as Program::to_text has it.
std::string line_of(const Program& program, const program::Instruction& instruction);
/// What it does and to what shape, for someone who knows the network and not the program.
std::string operation_of(const Program& program, const program::Instruction& instruction);

/// Of a product or a dense layer, on so many rows. Others count as none.
double multiply_adds_of(const Program& program, const program::Instruction& instruction, double rows);

}  // namespace manyfit
