#include "ensemble/training/waves.hpp"

#include <algorithm>
#include <new>

#include "ensemble/training/wave.hpp"

namespace manyfit {

void train_in_waves(Roster& roster, std::vector<size_t> members, double share) {
  const auto network_of = [&](size_t member) { return roster.model().members[member].network; };
  std::erase_if(members, [&](size_t member) { return roster.standing(member).ended; });
  std::ranges::stable_sort(members, std::less(), network_of);
  Wave::Placements placements;
  for (auto first = members.begin(); first != members.end();) {
    const auto last = std::ranges::upper_bound(first, members.end(), network_of(*first), std::less(), network_of);
    placements[network_of(*first)] = roster.place({first, last});
    first = last;
  }

  double capacity = 1;
  for (std::span left(members); !left.empty() && !roster.monitor().stopped();) {
    size_t count = 0;
    for (double full = 0; count < left.size(); ++count) {
      full += 1 / static_cast<double>(placements[network_of(left[count])].wave_size);
      if (count > 0 && full > capacity + 1e-9) break;
    }
    std::optional<Wave> wave;
    try {
      wave.emplace(roster, left.first(count), placements, share);
    } catch (const std::bad_alloc&) {
      if (count == 1) throw;
      capacity /= 2;
      continue;
    }
    wave->train();
    wave->collect();
    left = left.subspan(count);
  }
}

}  // namespace manyfit
