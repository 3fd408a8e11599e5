#include "lib/io/parquet/plug_in.hpp"

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <vector>

#include <dlfcn.h>

#include <manyfit/detail/command_line.hpp>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

detail::OpenParquet opener = nullptr;

/// The folder above the running program's.
std::filesystem::path program_prefix() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path().parent_path();
}

std::vector<std::filesystem::path> plug_in_places() {
  if (const char* named = std::getenv("MANYFIT_PARQUET"); named != nullptr && *named != 0) return {named};
  constexpr std::string_view kPlugIn = "lib/manyfit/manyfit_parquet.so";
  std::vector<std::filesystem::path> places{program_prefix() / kPlugIn};
  if (const char* home = std::getenv("HOME")) places.push_back(std::filesystem::path(home) / ".local" / kPlugIn);
  return places;
}

/// Sets `opener`, or returns why it cannot.
std::string load_plug_in() {
  std::string why = "is not installed";
  for (const std::filesystem::path& place : plug_in_places()) {
    std::error_code absent;
    if (!exists(place, absent)) continue;
    void* library = dlopen(absolute(place).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr) opener = reinterpret_cast<detail::OpenParquet>(dlsym(library, "manyfit_open_parquet_1"));
    if (opener != nullptr) return "";
    why = fmt::format("cannot be loaded ({})", dlerror());
    if (library != nullptr) dlclose(library);
  }
  return why;
}

/// Only the program can tell that it needs the plug-in, so the script ./run says where it can be called back.
bool have_run_install() {
  return std::getenv("MANYFIT_DETAIL_RUN") != nullptr && std::system(R"("$MANYFIT_DETAIL_RUN" --parquet-plug-in)") == 0;
}

/// A command comes last, with no full stop that would be copied along.
std::string how_to_install() {
  if (const char* named = std::getenv("MANYFIT_PARQUET"); named != nullptr && *named != 0)
    return fmt::format("MANYFIT_PARQUET says that it is {}. Correct that, or unset it.", named);
  constexpr std::string_view kInstaller = "share/manyfit/parquet/install.py";
  const std::filesystem::path installer = program_prefix() / kInstaller;
  if (std::error_code absent; !exists(installer, absent))
    return fmt::format("Install it by running {} of manyfit's installation or build folder with python3.", kInstaller);
  return "Install it, which takes a C++ compiler, and pyarrow or pip: python3 " +
         detail::quoted_for_shell(installer.string());
}

}  // namespace

void detail::open_parquet_with(OpenParquet open) { opener = open; }

detail::OpenParquet parquet_opener(const std::string& file) {
  static std::mutex loading;
  const std::scoped_lock lock(loading);
  if (opener != nullptr) return opener;
  std::string why = load_plug_in();
  if (opener == nullptr && have_run_install()) why = load_plug_in();
  if (opener != nullptr) return opener;
  refuse("{} is a Parquet file, and the plug-in that reads those with Apache Arrow {}. {}", file, why,
         how_to_install());
}

}  // namespace manyfit
