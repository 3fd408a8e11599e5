// The instructions that serve any graph: tensors of any shape and strides, a vector at a time.
#pragma once

#include "lib/engine/cpu/fused/frame.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// A map works on blocks of so many panels' widths, which stay in the first-level cache from one step to the next.
constexpr int kMapBlock = 32;
/// A product of flat tensors is packed in blocks of this depth and width, and of fewer lines.
constexpr int kPackedBlock = 256;

// In floats: what Frame::scratch must hold for the short maps of a chain, and for everything.
constexpr size_t kMapScratch = size_t{32} * kMapBlock * kPanel;
constexpr size_t kTensorScratch = size_t{2} * kPackedBlock * (kPackedBlock + kLanes);
static_assert(kTensorScratch >=
              size_t{program::kMapInLanes.operands + program::kMapInLanes.temporaries} * kMapBlock * kPanel);

void run_tensor_kernel(const Frame& frame, const program::Instruction& instruction);
/// Of its one operand.
double sum_of_all(const Frame& frame, const program::Instruction& instruction);

}  // namespace manyfit::cpu::MANYFIT_ISA
