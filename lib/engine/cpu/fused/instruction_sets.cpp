#include "lib/engine/cpu/fused/instruction_sets.hpp"

#include <cstdlib>

#include "lib/core/names.hpp"

#define MANYFIT_DECLARE_KERNELS(isa) \
  namespace isa {                    \
  extern const Kernels kKernels;     \
  }

namespace manyfit::cpu {

MANYFIT_DECLARE_KERNELS(baseline)
MANYFIT_DECLARE_KERNELS(avx2)
MANYFIT_DECLARE_KERNELS(avx512)
MANYFIT_DECLARE_KERNELS(neon)

std::vector<const Kernels*> supported_kernels() {
#ifdef __x86_64__
  // These also ask whether the operating system saves the registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512vl");
  std::vector<const Kernels*> kernels;
  if (has_avx2 && has_avx512) kernels.push_back(&avx512::kKernels);
  if (has_avx2) kernels.push_back(&avx2::kKernels);
  kernels.push_back(&baseline::kKernels);
  return kernels;
#else
  return {&neon::kKernels};  // every 64-bit Arm processor has it
#endif
}

const Kernels& chosen_kernels() {
  const std::vector<const Kernels*> supported = supported_kernels();
  const char* wanted = std::getenv("MANYFIT_ISA");
  if (wanted == nullptr || *wanted == '\0') return *supported.front();
  std::vector<std::string_view> names(supported.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = supported[i]->name;
  return *supported[find_choice("On this processor, MANYFIT_ISA", wanted, names)];
}

}  // namespace manyfit::cpu
