#pragma once

#include <memory>

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/engine.hpp"

namespace manyfit::cpu {

/// One thread takes one member through a whole segment, with its weights, moments and batch in that core's cache.
std::unique_ptr<Engine> make_fused_engine(StackSpec spec, const Kernels& kernels);

/// Bytes that each running member needs beside its own vectors.
size_t fused_workspace_bytes(const Network& network, size_t batch_size, const Kernels& kernels);

}  // namespace manyfit::cpu
