#include <algorithm>
#include <new>
#include <random>
#include <system_error>
#include <vector>

#include <fmt/ranges.h>

#include <manyfit/detail/rescue.hpp>

#include "lib/core/fail.hpp"

namespace manyfit::detail {
namespace {

std::vector<std::filesystem::path> refuges(const std::filesystem::path& near) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::vector<fs::path> folders;
  // A file in /dev would be gone after a restart.
  const fs::path beside = fs::absolute(near, error).parent_path();
  for (const fs::path& folder : {beside == "/dev" ? fs::path() : beside, fs::current_path(error),
                                 fs::temp_directory_path(error), fs::path("/tmp"), fs::path("/var/tmp")}) {
    const fs::path real = fs::canonical(folder, error);
    if (!error && std::ranges::count(folders, real) == 0) folders.push_back(real);
  }
  return folders;
}

/// With a random part, so that it replaces no other run's.
std::string rescue_name(const std::filesystem::path& near) {
  constexpr size_t kLongestStem = 200;
  const std::string stem = near.stem().string();
  return fmt::format("{}-rescued-{:08x}.safetensors", stem.empty() || stem.size() > kLongestStem ? "model" : stem,
                     std::random_device()());
}

}  // namespace

std::string rescue_model(const std::filesystem::path& near, const SaveModel& save) {
  const std::string name = rescue_name(near);
  std::vector<std::string> tried;
  for (const std::filesystem::path& folder : refuges(near)) {
    try {
      save(folder / name);
      return fmt::format("The model was saved as {} instead.", (folder / name).string());
    } catch (const std::exception&) {
      tried.push_back(folder.string());
    }
  }
  return fmt::format("The model could not be saved in {} either. Make room, or set TMPDIR to a folder that has some.",
                     fmt::join(tried, " or "));
}

void save_or_rescue(const std::filesystem::path& path, const SaveModel& save) {
  try {
    save(path);
  } catch (const std::bad_alloc&) {
    fail("Cannot write {}: out of memory. {}", path.string(), rescue_model(path, save));
  } catch (const std::exception& error) {
    fail("{} {}", error.what(), rescue_model(path, save));
  }
}

}  // namespace manyfit::detail
