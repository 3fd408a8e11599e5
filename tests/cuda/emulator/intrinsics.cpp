// What lib/engine/cuda/runtime/intrinsics.cuh gets from the hardware.
#include "lib/engine/cuda/runtime/intrinsics.cuh"

#include "tests/cuda/emulator/machine.hpp"
#include "tests/cuda/emulator/tensor_core.hpp"
#include "tests/cuda/emulator/threads.hpp"

namespace manyfit::cuda {

float* shared_memory() { return static_cast<float*>(emulator::block_memory()); }

void await_copies() { emulator::finish_stores(); }

uint32_t to_tf32(float value) { return emulator::round_to_tf32(value); }

// The fragments are those of mma.m16n8k8 with .tf32 operands in the PTX manual.
void mma_tf32(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  if (emulator::machine().gpus[emulator::current_launch().gpu].capability < 80) {
    emulator::trap(cudaErrorIllegalInstruction, "mma with TF32 needs compute capability 8.0");
  }
  emulator::Offer own;
  for (int i = 0; i < 4; ++i) own.a[i] = emulator::tf32_value(a[i]);
  for (int i = 0; i < 2; ++i) own.b[i] = emulator::tf32_value(b[i]);
  const emulator::Offer* lanes = emulator::exchange(emulator::Meeting::mma, own);

  const unsigned lane = emulator::lane_index();
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = lane / 4 + i / 2 * 8;
    const unsigned column = lane % 4 * 2 + i % 2;
    double sum = c[i];
    for (unsigned k = 0; k < 8; ++k) {
      sum += double{lanes[row % 8 * 4 + k % 4].a[row / 8 + k / 4 * 2]} * lanes[column * 4 + k % 4].b[k / 4];
    }
    c[i] = static_cast<float>(sum);
  }
}

}  // namespace manyfit::cuda
