// Machine code for a program's maps and products, written while the library runs. With every stride and length known, a
// map keeps its temporaries in registers and a small product starts at once. The compiled kernels run all else, and
// everything on processors without AVX2 and on systems that forbid new code.
#pragma once

#include <memory>

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/program/program.hpp"

namespace manyfit::cpu {

/// For vectors of so many lanes, or null. They last as long as the program, and any thread may ask.
Routines* routines_of(const std::shared_ptr<const Program>& program, int lanes);

}  // namespace manyfit::cpu
