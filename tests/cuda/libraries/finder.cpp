// Looks for the mock libraries as manyfit does for cuBLAS, and prints the folders that the two came from. Given a copy
// of itself that is built as an extension, it lets that do so.
#include <cstdio>
#include <filesystem>

#include <dlfcn.h>
#include <link.h>

#include "lib/engine/cuda/runtime/nvidia_library.hpp"

extern "C" [[gnu::visibility("default")]] int print_folders() {
  if (manyfit::cuda::open_nvidia_library("libmockblas.so", "libmockblasLt.so") == nullptr) return 1;
  for (const char* name : {"libmockblas.so", "libmockblasLt.so"}) {
    link_map* object = nullptr;
    dlinfo(dlopen(name, RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &object);
    std::puts(std::filesystem::canonical(object->l_name).parent_path().c_str());
  }
  return 0;
}

int main(int count, char** arguments) {
  if (count == 1) return print_folders();
  return reinterpret_cast<int (*)()>(dlsym(dlopen(arguments[1], RTLD_NOW), "print_folders"))();
}
