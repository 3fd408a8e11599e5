#include "cli/output/progress_bar.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "cli/output/console.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

constexpr double kSecondsBetweenLogLines = 30;
constexpr size_t kShortestBar = 10;
constexpr size_t kLongestBar = 30;
constexpr size_t kRoomForFacts = 70;

/// The most wanted come first, for a narrow terminal drops the rest.
std::vector<std::string> facts_of(const Progress& progress) {
  std::vector<std::string> facts{fmt::format("{:3.0f}%", std::floor(100 * progress.done))};
  if (progress.done > 0 && progress.seconds >= 0.5) {
    const long left = std::lround(std::min(progress.seconds * (1 - progress.done) / progress.done, 1e9));
    const std::string time = left < 3600 ? fmt::format("{}:{:02}", left / 60, left % 60) : duration(left);
    facts.push_back((progress.validated ? "ETA <" : "ETA ") + time);  // validated members may stop early
  }
  if (progress.best_loss && progress.median_loss) {
    facts.push_back(fmt::format("{} loss: best {:#.3g}, median {:#.3g}", progress.validated ? "valid" : "train",
                                *progress.best_loss, *progress.median_loss));
  }
  if (progress.members_ended > 0) facts.push_back(fmt::format("{}/{} ended", progress.members_ended, progress.members));
  return facts;
}

std::string status_line(const Progress& progress, size_t width) {
  const size_t length = std::clamp(width - std::min(width, kRoomForFacts), kShortestBar, kLongestBar);
  const auto filled = static_cast<size_t>(std::clamp(progress.done, 0.0, 1.0) * static_cast<double>(length));
  std::string line = "[" + std::string(filled, '#') + std::string(length - filled, '.') + "]";
  for (const std::string& fact : facts_of(progress)) {
    if (line.size() + 2 + fact.size() > width) break;
    line += "  " + fact;
  }
  return line.substr(0, width);
}

}  // namespace

ProgressBar::~ProgressBar() { show_status(""); }

void ProgressBar::show(const Progress& progress) {
  if (has_status_line()) {
    show_status(status_line(progress, status_width()));
  } else if (progress.seconds - last_logged_ >= kSecondsBetweenLogLines) {
    last_logged_ = progress.seconds;
    note(join(facts_of(progress), "  "));
  }
}

}  // namespace manyfit::cli
