#include "cli/commands/one_job.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/ranks.hpp>
#include <manyfit/devices.hpp>
#include <manyfit/error.hpp>

#include "cli/output/console.hpp"
#include "cli/output/text.hpp"
#include "cli/signals.hpp"

namespace manyfit::cli {
namespace {

constexpr std::string_view kOneJob =
    "The ranks share one job, and only rank 0 writes. To run each process as a job of its own, set MANYFIT_MPI=0.";

void require_same_words(const std::vector<std::string>& own) {
  const std::vector<std::string> first = detail::words_of_first_rank(own);
  const auto [here, there] = std::ranges::mismatch(own, first);
  const std::string difference =
      detail::first_complaint(here == own.end() || there == first.end()
                                  ? ""
                                  : fmt::format("Rank 0 was given {}, and rank {} {}.", *there, Ranks::rank(), *here));
  if (!difference.empty()) throw InputError(fmt::format("{} {}", difference, kOneJob));
}

}  // namespace

void require_same_command(const Command& command, const Arguments& arguments) {
  const std::set<std::string> of_each_rank{"config", "devices", "engine", "json", "memory_limit", "quiet", "threads"};
  const std::set<std::string> inputs{"init",        "labels",       "valid",       "test",
                                     "calibration", "valid_labels", "test_labels", "calibration_labels"};
  std::vector<std::string> words{"the command " + command.name};
  for (const Flag& flag : command.flags) {
    if (of_each_rank.contains(flag.name)) continue;
    const std::string name = detail::flag_of(flag.name);
    const auto values = arguments.all(flag.name);
    if (flag.value.empty() ? !arguments.is_on(flag.name) : values.empty()) {
      words.push_back("no " + name);
    } else if (flag.value.empty() || inputs.contains(flag.name)) {
      words.push_back(name);  // training compares what is in the files
    } else {
      words.push_back(name + " " + (flag.adds_up ? join(values, " ") : values.back()));
    }
  }
  require_same_words(words);
}

void require_same_model_path(const std::filesystem::path& path) {
  require_same_words({"data that names its model " + path.string()});
  // Hosts without a common disk may well work in different folders.
  const std::string own = std::filesystem::absolute(path).string();
  const bool is_elsewhere = own != detail::words_of_first_rank({own}).front();
  const std::string doubt = detail::first_complaint(
      is_elsewhere ? fmt::format("Rank {} works in another folder, and will not write {}.", Ranks::rank(), own) : "");
  if (Ranks::rank() == 0 && !doubt.empty()) warn(fmt::format("{} {}", doubt, kOneJob));
}

void spread_interruption() {
  if (!detail::first_complaint(interrupted() ? "interrupted" : "").empty()) count_as_interrupted();
}

}  // namespace manyfit::cli
