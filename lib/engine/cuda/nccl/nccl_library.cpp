#include "lib/engine/cuda/nccl/nccl_library.hpp"

#include <optional>

#include <dlfcn.h>

#include "lib/engine/cuda/runtime/nvidia_library.hpp"

namespace manyfit::cuda {
namespace {

std::optional<NcclLibrary> load_nccl() {
  void* handle = open_nvidia_library("libnccl.so.2");
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    return function != nullptr;
  };
  NcclLibrary library;
  const bool whole = handle != nullptr && find(library.get_unique_id, "ncclGetUniqueId") &&
                     find(library.init_rank, "ncclCommInitRank") && find(library.group_start, "ncclGroupStart") &&
                     find(library.group_end, "ncclGroupEnd") && find(library.all_reduce, "ncclAllReduce") &&
                     find(library.error_string, "ncclGetErrorString");
  return whole ? std::optional(library) : std::nullopt;
}

}  // namespace

const NcclLibrary* nccl_library() {
  static const std::optional<NcclLibrary> library = load_nccl();
  return library ? &*library : nullptr;
}

}  // namespace manyfit::cuda
