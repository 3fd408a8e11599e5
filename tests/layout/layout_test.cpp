// Includes point down the list of floors, and never up. docs/architecture.md draws the house.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/catch.hpp"

namespace {

namespace fs = std::filesystem;
using Prefixes = std::vector<std::string_view>;

const Prefixes kUsers{"cli/", "python/", "examples/", "bench/"};

/// From the top. A file is on the floor with the longest matching prefix.
const Prefixes kFloors{"ensemble/",
                       "ensemble/stack/",
                       "ensemble/search/",
                       "ensemble/run/",
                       "ensemble/export/",
                       "ensemble/explanation/",
                       "ensemble/assessment/",
                       "ensemble/prediction/",
                       "ensemble/model/",
                       "ensemble/tabular/",
                       "ensemble/training/loop/",
                       "ensemble/training/placement/",
                       "ensemble/training/state/",
                       "ensemble/training/data/",
                       "ensemble/options/",
                       "ensemble/own/",
                       "lib/engine/",
                       "lib/program/",
                       "lib/nn/",
                       "lib/graph/",
                       "lib/io/",
                       "lib/devices/",
                       "lib/math/",
                       "lib/core/"};

/// The loop has typed settings and plain records, and nothing of tables, files or options by name.
const Prefixes kHiddenFromTheLoop{"lib/io/", "ensemble/options/", "manyfit/"};
const Prefixes kKnownToTheLoop{"ensemble/options/settings.hpp", "manyfit/callbacks.hpp", "manyfit/results.hpp"};

const Prefixes kBackEnds{"lib/engine/cpu/", "lib/engine/cuda/"};
const Prefixes kEngines{"lib/engine/cpu/stacked/", "lib/engine/cpu/fused/", "lib/engine/cuda/stacked/",
                        "lib/engine/cuda/resident/", "lib/engine/cuda/sliced/"};
constexpr std::string_view kPicksTheBackEnd = "lib/engine/backend.cpp";

struct Confined {
  Prefixes headers;
  Prefixes folders;
};

const std::vector<Confined> kConfined{
    {{"xsimd/", "immintrin.h", "xmmintrin.h", "emmintrin.h", "arm_neon.h"}, {"lib/engine/cpu/"}},
    {{"xbyak/"}, {"lib/engine/cpu/fused/generated/"}},
    {{"cuda", "cublas", "cooperative_groups", "mma.h"}, {"lib/engine/cuda/"}},
    {{"mpi.h", "nccl.h"}, {"lib/devices/", "lib/engine/cuda/"}},
};

/// The longest prefix that `path` has, or "".
std::string_view prefix_of(std::string_view path, const Prefixes& prefixes) {
  std::string_view longest;
  for (const std::string_view prefix : prefixes) {
    if (path.starts_with(prefix) && prefix.size() > longest.size()) longest = prefix;
  }
  return longest;
}

bool is_under(std::string_view path, const Prefixes& prefixes) { return !prefix_of(path, prefixes).empty(); }

auto depth_of(std::string_view path) { return std::ranges::find(kFloors, prefix_of(path, kFloors)) - kFloors.begin(); }

std::string fault_of_public_include(const std::string& file, const std::string& header) {
  const bool is_installed =
      is_under(file, {"lib/include/", "ensemble/include/"}) && file.find("/detail/") == std::string::npos;
  if (header.starts_with("manyfit/detail/") && (is_installed || is_under(file, {"examples/", "bench/"})))
    return "manyfit/detail is not installed";
  const bool is_of_lib = fs::exists(fs::path(MANYFIT_SOURCE_DIR) / "lib/include" / header);
  return file.starts_with("lib/") && !is_of_lib ? "lib knows nothing of ensembles" : "";
}

std::string fault_of_outside_include(const std::string& file, const std::string& header) {
  if (header == "fmt/core.h") return "fmt 12 has fmt::format only in fmt/format.h";
  for (const auto& [headers, folders] : kConfined) {
    if (is_under(header, headers) && !is_under(file, folders)) return "this header stays in its own folder";
  }
  return "";
}

std::string fault_of_private_include(const std::string& file, const std::string& header) {
  if (is_under(file, kUsers)) {
    return prefix_of(header, kUsers) == prefix_of(file, kUsers) ? "" : "only the public headers are for users";
  }
  if (!is_under(file, kFloors) || !is_under(header, kFloors)) return "one of the two is on no floor";
  if (depth_of(header) < depth_of(file)) return "it points up";
  if (is_under(header, kBackEnds) && prefix_of(header, kBackEnds) != prefix_of(file, kBackEnds) &&
      file != kPicksTheBackEnd) {
    return "one file picks the back end";
  }
  if (is_under(header, kEngines) && is_under(file, kEngines) &&
      prefix_of(header, kEngines) != prefix_of(file, kEngines)) {
    return "engines never include each other";
  }
  return "";
}

/// Why `file` may not have `include`, which comes with its quotes or brackets; "" if it may.
std::string fault(const std::string& file, const std::string& include) {
  const std::string header = include.substr(1, include.size() - 2);
  if (file.starts_with("ensemble/training/") && is_under(header, kHiddenFromTheLoop) &&
      !is_under(header, kKnownToTheLoop))
    return "the loop knows only arrays and typed settings";
  if (header.starts_with("manyfit/")) return fault_of_public_include(file, header);
  if (is_under(file, {"lib/include/", "ensemble/include/"})) {
    return header.find_first_of("./") == std::string::npos ? "" : "public headers need only the standard library";
  }
  if (header.find("..") != std::string::npos) return "paths start at the project's root";
  const bool is_own = include.front() == '"' || fs::exists(fs::path(MANYFIT_SOURCE_DIR) / header);
  return is_own ? fault_of_private_include(file, header) : fault_of_outside_include(file, header);
}

std::vector<std::string> includes_of(const fs::path& file) {
  std::vector<std::string> includes;
  std::ifstream text(file);
  for (std::string line; std::getline(text, line);) {
    const size_t start = line.find_first_of("\"<");
    if (!line.starts_with("#include") || start == std::string::npos) continue;
    includes.push_back(line.substr(start, line.find_first_of("\">", start + 1) - start + 1));
  }
  return includes;
}

}  // namespace

TEST_CASE("Every include keeps to the house's rules") {
  const fs::path root = MANYFIT_SOURCE_DIR;
  size_t seen = 0;
  for (const char* folder : {"lib", "ensemble", "cli", "python", "examples", "bench"}) {
    if (!fs::exists(root / folder)) continue;
    for (const fs::path& path : fs::recursive_directory_iterator(root / folder)) {
      if (!is_under(path.extension().string(), {".cpp", ".hpp", ".cu"})) continue;
      const std::string file = path.lexically_relative(root).generic_string();
      for (const std::string& include : includes_of(path)) {
        INFO(file << " includes " << include);
        CHECK_THAT(fault(file, include), Catch::Matchers::Equals(""));
        ++seen;
      }
    }
  }
  CHECK(seen > 100);
}

TEST_CASE("No folder has more than about a dozen sources, a header and its code counting as one") {
  std::map<fs::path, std::set<fs::path>> stems;
  for (const char* folder : {"lib", "ensemble", "cli"}) {
    for (const fs::path& path : fs::recursive_directory_iterator(fs::path(MANYFIT_SOURCE_DIR) / folder)) {
      if (is_under(path.extension().string(), {".c", ".hpp"})) stems[path.parent_path()].insert(path.stem());
    }
  }
  CHECK(stems.size() > 30);
  for (const auto& [folder, own] : stems) {
    INFO(folder);
    CHECK(own.size() <= 13);
  }
}

TEST_CASE("Each kind of wrong include is caught") {
  CHECK_THAT(fault("cli/a.cpp", R"("lib/core/fail.hpp")"), mentions("only the public"));
  CHECK_THAT(fault("examples/a.cpp", "<lib/core/fail.hpp>"), mentions("only the public"));
  CHECK_THAT(fault("lib/io/a.cpp", R"("lib/engine/engine.hpp")"), mentions("points up"));
  CHECK_THAT(fault("ensemble/training/loop/a.cpp", R"("ensemble/tabular/a.hpp")"), mentions("points up"));
  CHECK_THAT(fault("ensemble/training/loop/a.cpp", "<manyfit/options.hpp>"), mentions("only arrays"));
  CHECK_THAT(fault("lib/engine/a.cpp", "<manyfit/options.hpp>"), mentions("nothing of ensembles"));
  CHECK_THAT(fault("lib/engine/cpu/fused/a.cpp", R"("lib/engine/cpu/stacked/a.hpp")"), mentions("each other"));
  CHECK_THAT(fault("lib/engine/cuda/a.cpp", R"("lib/engine/cpu/a.hpp")"), mentions("picks the back end"));
  CHECK_THAT(fault("lib/math/a.hpp", "<xsimd/xsimd.hpp>"), mentions("own folder"));
  CHECK_THAT(fault("ensemble/a.cpp", "<cuda_runtime.h>"), mentions("own folder"));
  CHECK_THAT(fault("lib/include/manyfit/a.hpp", "<fmt/format.h>"), mentions("standard library"));
  CHECK_THAT(fault("lib/include/manyfit/a.hpp", "<manyfit/detail/atomic_file.hpp>"), mentions("not installed"));
  CHECK_THAT(fault("lib/io/a.cpp", R"("lib/io/../engine/engine.hpp")"), mentions("root"));
  CHECK_THAT(fault("lib/new/a.cpp", R"("lib/core/fail.hpp")"), mentions("no floor"));
}
