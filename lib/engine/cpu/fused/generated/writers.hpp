// The two kinds of routine.
#pragma once

#include "lib/engine/cpu/fused/generated/assembler.hpp"

namespace manyfit::cpu::generated {

void write_map(Assembler& code, const Nest& nest);
void write_product(Assembler& code, const Nest& nest);

}  // namespace manyfit::cpu::generated
