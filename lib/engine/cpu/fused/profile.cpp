#include "lib/engine/cpu/fused/profile.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include <fmt/format.h>

#include "lib/program/listing.hpp"

namespace manyfit::cpu {
namespace {

struct ProfileLine {
  std::string operation;
  double nanoseconds = 0;  ///< of a step, as the next is
  double multiply_adds = 0;
  int count = 1;
};

std::vector<ProfileLine> lines_of(const Program& program, const Profile::Times& times, bool as_listing) {
  const auto steps = static_cast<double>(times.steps);
  std::vector<ProfileLine> lines;
  for (size_t index = 0; const program::Instruction& each : program.instructions) {
    const bool has_rows =
        each.has_one_row_loop() || (program.chunk == 1 && index >= program.chunk_begin && index < program.chunk_end);
    lines.push_back({as_listing ? line_of(program, each) : operation_of(program, each),
                     static_cast<double>(times.nanoseconds[index++]) / steps,
                     multiply_adds_of(program, each, has_rows ? static_cast<double>(times.rows) / steps : 1)});
  }
  const int64_t inside = std::accumulate(times.nanoseconds.begin(), times.nanoseconds.end(), int64_t{0});
  lines.push_back({inside > 0 ? "optimizer, and choosing rows" : "a shallow network's one kernel",
                   static_cast<double>(times.in_all - inside) / steps});
  return lines;
}

std::vector<ProfileLine> longest_first(const std::vector<ProfileLine>& lines) {
  std::map<std::string, ProfileLine> alike;
  for (const ProfileLine& line : lines) {
    if (const auto [known, is_new] = alike.emplace(line.operation, line); !is_new) {
      known->second.nanoseconds += line.nanoseconds;
      known->second.multiply_adds += line.multiply_adds;
      ++known->second.count;
    }
  }
  std::vector<ProfileLine> sorted;
  sorted.reserve(alike.size());
  for (const auto& entry : alike) sorted.push_back(entry.second);
  std::ranges::stable_sort(sorted, std::greater(), &ProfileLine::nanoseconds);
  return sorted;
}

std::string table_of(const Program& program, const Profile::Times& times, bool as_listing) {
  constexpr double kLeastShare = 0.005;
  std::vector<ProfileLine> lines = lines_of(program, times, as_listing);
  const double total = static_cast<double>(times.in_all) / static_cast<double>(times.steps);
  if (!as_listing) {
    lines = longest_first(lines);
    ProfileLine rest{.operation = "all others", .count = 0};
    for (; lines.back().nanoseconds < kLeastShare * total && lines.size() > 1; lines.pop_back()) {
      rest.nanoseconds += lines.back().nanoseconds;
      rest.count += lines.back().count;
    }
    if (rest.count > 0) lines.push_back(rest);
  }
  std::string text = fmt::format(
      "A member's step took {:.1f} us on one core, on average over {} steps.\n  share        us  GFLOP/s  count  "
      "operation\n",
      total / 1e3, times.steps);
  for (const auto& [operation, nanoseconds, multiply_adds, count] : lines) {
    const std::string rate = multiply_adds > 0 ? fmt::format("{:.0f}", 2 * multiply_adds / nanoseconds) : "";
    text += fmt::format("{:6.1f}% {:9.2f} {:>8} {:6}  {}\n", 100 * nanoseconds / total, nanoseconds / 1e3, rate, count,
                        operation);
  }
  return text;
}

}  // namespace

Profile::Profile() {
  const char* variable = std::getenv("MANYFIT_PROFILE");
  const std::string_view wish = variable != nullptr ? variable : "";
  is_wanted_ = !wish.empty() && wish != "0";
  lists_program_ = wish == "instructions";
}

Profile::~Profile() {
  for (const auto& [program, times] : totals_) std::fputs(table_of(*program, times, lists_program_).c_str(), stderr);
}

void Profile::add(const std::shared_ptr<const Program>& program, const Times& times) {
  if (times.steps == 0) return;
  const std::scoped_lock lock(mutex_);
  Times& total = totals_[program];
  total.nanoseconds.resize(times.nanoseconds.size());
  std::ranges::transform(total.nanoseconds, times.nanoseconds, total.nanoseconds.begin(), std::plus());
  total.in_all += times.in_all;
  total.steps += times.steps;
  total.rows += times.rows;
}

}  // namespace manyfit::cpu
