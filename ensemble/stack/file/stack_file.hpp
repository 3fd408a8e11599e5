// A stack as one safetensors file, which docs/stack-file.md describes.
#pragma once

#include "ensemble/stack/state.hpp"

namespace manyfit {

void write_stack(StackState& state, const std::filesystem::path& path);
/// It trusts nothing.
std::unique_ptr<StackState> read_stack(const std::filesystem::path& path, const RunSettings& where);
/// Whether it is a stack that a call of `fit` can go on from. It never throws.
bool is_checkpoint_of_stack(const std::filesystem::path& path);

// Of what the file would hold, but for all that training changes.

uint32_t checksum_of(const Losses& losses);
uint32_t checksum_of(const Members& members);

}  // namespace manyfit
