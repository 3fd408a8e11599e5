#include "lib/engine/cuda/runtime/nvidia_library.hpp"

#include <cstdlib>
#include <filesystem>
#include <vector>

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

namespace manyfit::cuda {
namespace {

using std::filesystem::path;

constexpr int kMode = RTLD_NOW | RTLD_LOCAL;

/// Nothing if the folder cannot be read.
std::filesystem::directory_iterator entries_of(const path& folder) {
  std::error_code ignored;
  return {folder, ignored};
}

/// The shared object or the program that holds this code.
path own_file() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(&kMode, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  std::error_code ignored;
  return std::filesystem::canonical(object != nullptr && *object->l_name != 0 ? object->l_name : "/proc/self/exe",
                                    ignored);
}

/// Folders with a lib/python3.N: that of the running Python, the active environment's, and pip's two defaults.
std::vector<path> python_prefixes() {
  std::vector<path> prefixes;
  // As it was started: a virtual environment's python is a link that leads out of it.
  const path programs = path(reinterpret_cast<const char*>(getauxval(AT_EXECFN))).parent_path();
  if (programs.filename() == "bin") prefixes.push_back(programs.parent_path());
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(name); prefix != nullptr && *prefix != 0) prefixes.emplace_back(prefix);
  }
  if (const char* home = std::getenv("HOME")) prefixes.push_back(path(home) / ".local");
  prefixes.emplace_back("/usr/local");
  return prefixes;
}

/// The one that manyfit is installed in comes first.
std::vector<path> site_packages() {
  std::vector<path> sites;
  for (path folder = own_file(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "site-packages" || folder.filename() == "dist-packages") sites.push_back(folder);
  }
  for (const path& prefix : python_prefixes()) {
    for (const path& python : entries_of(prefix / "lib")) {
      if (!python.filename().string().starts_with("python3")) continue;
      sites.push_back(python / "site-packages");
      sites.push_back(python / "dist-packages");
    }
  }
  return sites;
}

}  // namespace

void* open_nvidia_library(const std::string& file) {
  if (void* loaded = dlopen(file.c_str(), kMode | RTLD_NOLOAD)) return loaded;
  for (const path& site : site_packages()) {
    for (const path& package : entries_of(site / "nvidia")) {  // cu13, or cublas before it, and nccl
      if (void* handle = dlopen((package / "lib" / file).c_str(), kMode)) return handle;
    }
  }
  void* handle = dlopen(file.c_str(), kMode);
  return handle != nullptr ? handle : dlopen((path(MANYFIT_CUDA_LIBRARY_DIR) / file).c_str(), kMode);
}

void* open_nvidia_library(const std::string& file, const std::string& companion) {
  if (void* loaded = dlopen(file.c_str(), kMode | RTLD_NOLOAD)) return loaded;
  // Left to the loader, the companion would come from LD_LIBRARY_PATH before the library's own folder.
  void* first = open_nvidia_library(companion);
  link_map* object = nullptr;
  if (first == nullptr || dlinfo(first, RTLD_DI_LINKMAP, &object) != 0) return nullptr;
  return dlopen(path(object->l_name).replace_filename(file).c_str(), kMode);
}

}  // namespace manyfit::cuda
