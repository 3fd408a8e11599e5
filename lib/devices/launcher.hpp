// What the environment says of the program that started this process.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit {

struct Launcher {
  std::string name{};
  std::optional<int> ranks{};            ///< nothing for a launcher that is not known here
  std::vector<std::string> libraries{};  ///< the one that belongs to it first, or what MANYFIT_MPI names
  bool is_on_one_host = false;           ///< and so sees every rank's death, and has no link to lose
  bool lacks_pmi = false;                ///< without which MPI cannot find the other ranks
};

/// Nothing if this process is to run alone.
std::optional<Launcher> find_launcher();

/// The processes that this one starts inherit the launcher's variables, but are no ranks.
void hide_launcher_from_children();

/// MANYFIT_MPI_TIMEOUT, in seconds.
std::optional<double> given_timeout();

inline constexpr std::string_view kHowToRunAlone = "To run each process alone, set MANYFIT_MPI=0.";

}  // namespace manyfit
