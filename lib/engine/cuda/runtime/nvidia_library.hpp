// Finds cuBLAS and NCCL, which pip puts where the loader does not look.
#pragma once

#include <string>

namespace manyfit::cuda {

/// A handle for dlsym, or null. It is the first of: the copy that the process has loaded; pip's; the loader's; that of
/// the toolkit that built the program. pip's comes early because a process has one library of a name, and a PyTorch
/// that is imported later would get ours.
void* open_nvidia_library(const std::string& file);

/// The same for a library that works only with the `companion` of its own version, and so must come from its folder.
void* open_nvidia_library(const std::string& file, const std::string& companion);

}  // namespace manyfit::cuda
