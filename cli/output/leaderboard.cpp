#include "cli/output/leaderboard.hpp"

#include <set>

#include <fmt/format.h>

#include "cli/output/text.hpp"

namespace manyfit::cli {

std::string describe_leaderboard(const Leaderboard& leaderboard, bool all) {
  constexpr size_t kBestShown = 10;
  if (leaderboard.trials.empty()) return "";
  std::set<std::string> varied;
  for (const TrialRecord& trial : leaderboard.trials) {
    for (const auto& [name, value] : trial.settings) varied.insert(name);
  }
  std::vector<std::string> heading{"rank", "trial"};
  heading.insert(heading.end(), varied.begin(), varied.end());
  heading.insert(heading.end(), {leaderboard.metric, "std", "trained", "share", "status"});
  Grid grid(std::string(heading.size() - 1, 'r') + 'l');
  grid.add(heading);

  size_t hidden = 0;
  for (size_t rank = 1; rank <= leaderboard.trials.size(); ++rank) {
    const TrialRecord& trial = leaderboard.trials[rank - 1];
    if (!all && rank > kBestShown && (trial.share == 0 || leaderboard.keep == "all")) {
      ++hidden;
      continue;
    }
    std::vector<std::string> row{std::to_string(rank), std::to_string(trial.trial)};
    for (const std::string& name : varied)
      row.push_back(trial.settings.contains(name) ? to_string(trial.settings.at(name)) : "-");
    row.insert(row.end(), {figure(trial.score), figure(trial.std), counted(trial.epochs_trained, "epoch"),
                           trial.share > 0 ? fmt::format("{:.1f}%", 100 * trial.share) : "-",
                           std::string(to_string(trial.status))});
    grid.add(row);
  }
  const int members = leaderboard.trials.front().members;
  return fmt::format(
      "\n{} ({}), ranked by {} on {} rows{}:\n{}{}{}", counted(leaderboard.trials.size(), "trial"),
      printable(leaderboard.search), printable(leaderboard.metric),
      leaderboard.scored_on == "valid" ? "validation" : "training",
      members > 1 ? fmt::format(", {} members each", members) : "", grid.text(),
      hidden > 0 ? fmt::format("and {} more, which --json lists\n", hidden) : "",
      leaderboard.search == "pbt" ? "These are each trial's last settings; --json has their lineage.\n" : "");
}

}  // namespace manyfit::cli
