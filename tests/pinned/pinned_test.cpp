// Trained weights and predictions must not move by a bit, unless a commit means to change the arithmetic or a recipe.
// Such a commit renews the hashes, and nothing else: MANYFIT_RENEW_PINS=1 ./run test -R pinned
#include <cstdlib>
#include <fstream>

#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <xsimd/config/xsimd_config.hpp>

#include "lib/engine/cpu/fused/instruction_sets.hpp"
#include "lib/io/bytes/crc.hpp"
#include "tests/pinned/runs.hpp"

namespace manyfit::test {
namespace {

/// Their exponentials and powers differ in the last bit between versions, and glibc's on a processor without FMA.
std::string libraries() {
  const bool lacks_fma = cpu::supported_kernels().front()->name == std::string_view("baseline");
  return fmt::format("glibc {}{}, xsimd {}.{}", gnu_get_libc_version(), lacks_fma ? " without FMA" : "",
                     XSIMD_VERSION_MAJOR, XSIMD_VERSION_MINOR);
}

template <class... Values>
uint32_t hash_of(uint32_t hash, const std::vector<Values>&... lists) {
  ((hash = extend_crc(hash, lists.data(), lists.size())), ...);
  return hash;
}

uint32_t hash_of(const Prediction& of) {
  return hash_of(0, of.mean, of.std, of.quantiles, of.entropy, of.lower, of.upper, of.in_set);
}

/// The hashes of its weights, its predictions of new rows, and those of the rows that it held out.
std::string line_of(const PinnedRun& run) {
  const Options options = options_of(run);
  const Ensemble model = (options.vary.empty() ? train : sweep)(pinned_table(1), options, {});
  uint32_t weights = 0;
  for (const MemberState& member : model_of(model).members) weights = hash_of(weights, member.weights);
  const bool validated = model.evaluations().contains("valid");
  const Prediction fresh = model.predict(pinned_table(2), {.interval = validated ? std::optional(0.8) : std::nullopt});
  return fmt::format("{:08x} {:08x} {:08x} {}", weights, hash_of(fresh), validated ? hash_of(model.out_of_fold()) : 0,
                     run.name);
}

std::vector<std::string> lines_of(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

}  // namespace

TEST_CASE("every run has the bits that were pinned, on each instruction set of this machine") {
  size_t compared = 0;
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    CAPTURE(kernels->name);
    setenv("MANYFIT_ISA", std::string(kernels->name).c_str(), 1);
    const std::string path = fmt::format("{}/tests/pinned/{}.txt", MANYFIT_SOURCE_DIR, kernels->name);
    if (std::getenv("MANYFIT_RENEW_PINS") != nullptr) {
      std::ofstream file(path);
      file << libraries() << '\n';
      for (const PinnedRun& run : kPinnedRuns) file << line_of(run) << '\n';
    }
    const std::vector<std::string> pinned = lines_of(path);
    if (pinned.empty() || pinned[0] != libraries()) continue;
    REQUIRE(pinned.size() == 1 + std::size(kPinnedRuns));
    for (size_t line = 1; const PinnedRun& run : kPinnedRuns) CHECK(line_of(run) == pinned[line++]);
    ++compared;
  }
  if (compared == 0) fmt::print("SKIPPED: nothing is pinned for this processor with {}.\n", libraries());
}

}  // namespace manyfit::test
