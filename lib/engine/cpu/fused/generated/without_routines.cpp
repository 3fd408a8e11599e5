// For processors other than x86-64.
#include "lib/engine/cpu/fused/generated/routines.hpp"

namespace manyfit::cpu {

Routines* routines_of(const std::shared_ptr<const Program>& /*program*/, int /*lanes*/) { return nullptr; }
const Routine* routines_for_chunk(Routines* /*routines*/, int /*rows*/, bool /*continues*/) { return nullptr; }

}  // namespace manyfit::cpu
